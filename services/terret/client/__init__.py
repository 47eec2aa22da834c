"""A typed client for the gateway's HTTP API."""

from terret.client.client import Client

__all__ = ["Client"]
