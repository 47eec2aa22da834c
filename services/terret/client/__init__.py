"""A typed client for the gateway's HTTP API. docs/api.md shows its use."""

from terret.client.client import Client
from terret.foundation.errors import Kind, TerretError

__all__ = ["Client", "Kind", "TerretError"]
