"""Reads the reviewed data in contracts/. A wheel carries a copy, and a checkout reads the original."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def read_contract(name: str) -> bytes:
    packed = _PACKAGE / "contracts"
    return ((packed if packed.exists() else _PACKAGE.parents[1] / "contracts") / name).read_bytes()
