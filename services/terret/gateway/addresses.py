"""Where a request comes from."""

from collections.abc import Mapping
from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from urllib.parse import unquote

from uvicorn.middleware.proxy_headers import _TrustedHosts

from terret.foundation.rpc import PEER


def client_address(headers: Mapping[str, str]) -> str:
    """For HTTP and gRPC alike. Behind `gateway.trusted_proxies`, it is the address that they name."""
    return headers.get(PEER, "")


@lru_cache(maxsize=4096)
def plain_address(host: str) -> str:
    """Empty for what is no IP address, which a proxy may pass on. IPv4 that came in by an IPv6 socket is IPv4 again."""
    try:
        address = ip_address(host.partition("%")[0])
    except ValueError:
        return ""
    return str((isinstance(address, IPv6Address) and address.ipv4_mapped) or address)


class GrpcAddresses:
    """Does for gRPC what uvicorn does for HTTP, by the same rules."""

    def __init__(self, trusted_proxies: list[str]) -> None:
        self._proxies = _TrustedHosts(trusted_proxies)

    def resolve(self, metadata: Mapping[str, str]) -> dict[str, str]:
        # As in "ipv4:127.0.0.1:50000" and "ipv6:%5B::1%5D:50000".
        host = plain_address(unquote(metadata[PEER]).partition(":")[2].rpartition(":")[0].strip("[]"))
        if host in self._proxies and (forwarded := metadata.get("x-forwarded-for")):
            host = plain_address(self._proxies.get_trusted_client_address(forwarded)[0])
        return {**metadata, PEER: host}
