"""All the RPCs that proto declares. Servers and documents are built from this list."""

from importlib import import_module
from pkgutil import iter_modules

from terret import v1
from terret.foundation.declarations import MAX_REQUEST_BYTES, MAX_UPLOAD_BYTES, Rpc, give_key, rpcs_in

__all__ = ["MAX_REQUEST_BYTES", "MAX_UPLOAD_BYTES", "PUBLIC_RPCS", "RPCS", "RPC_FOR", "Rpc", "give_key"]

FILES = [import_module(f"terret.v1.{name}").DESCRIPTOR for _, name, _ in iter_modules(v1.__path__)]

RPCS = [rpc for file in FILES for rpc in rpcs_in(file)]
PUBLIC_RPCS = [rpc for rpc in RPCS if rpc.action]
# Each RPC has a request type of its own, so a request alone says where it goes.
RPC_FOR = {rpc.request: rpc for rpc in RPCS}
