"""Which addresses the server connects to when a user or a model names the host."""

import asyncio
import re
import socket
from collections.abc import Collection, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from terret.foundation.errors import Kind, TerretError

Address = IPv4Address | IPv6Address

_RESOLVE_SECONDS = 10
_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9_]([a-z0-9_-]{0,62})\.)*[a-z]([a-z0-9_-]{0,62})")
_GLOBAL_UNICAST = ip_network("2000::/3")
# A gateway turns each of these into the IPv4 address in its last four bytes.
_NAT64 = ip_network("64:ff9b::/96")
# Some releases of Python take parts of these for global. The last is Azure's own service for each machine.
_NOT_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "168.63.129.16/32")))


def is_public(address: Address) -> bool:
    """False for loopback, private, link-local, shared, multicast and reserved addresses, however they are wrapped."""
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _NOT_PUBLIC)


def plain_host(host: str) -> str:
    """A host as a URL has it, in the one spelling that every program reads alike. `0x7f.1` and its like have none."""
    host = host.lower().removesuffix(".")
    if _NAME.fullmatch(host):
        return host
    try:
        if re.fullmatch(r"\[[0-9a-f:.]+\]", host):
            return f"[{IPv6Address(host[1:-1])}]"
        return str(IPv4Address(host))
    except ValueError:
        raise TerretError(
            Kind.INVALID, "The host must be a name in ASCII, such as github.com, or an address."
        ) from None


def check_addresses(host: str, port: int, addresses: Iterable[Address], allowed: Collection[str], setting: str) -> None:
    """`allowed` is the value of `setting`: each `host:port`, or `host` for port 443, that may be internal."""
    named = host if port == 443 else f"{host}:{port}"
    if {named, f"{host}:{port}"}.isdisjoint(map(str.lower, allowed)) and not all(map(is_public, addresses)):
        raise TerretError(
            Kind.FORBIDDEN, f"{named} is not on the public internet. An admin can allow it by adding it to {setting}."
        )


async def resolve(host: str, port: int, allowed: Collection[str], setting: str) -> list[Address]:
    """Connect to these and no others, and follow no redirect: the name may lead elsewhere when it is asked again."""
    try:
        async with asyncio.timeout(_RESOLVE_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except OSError:
        raise TerretError(Kind.INVALID, f"The server finds no host named {host}.") from None
    addresses = list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
    check_addresses(host, port, addresses, allowed, setting)
    return addresses
