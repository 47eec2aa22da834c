"""The names by which a model calls servers' tools."""

import hashlib
import re

import orjson

PREFIX = "mcp_"
_LONGEST = 64


def alias(server: str, tool: str) -> str:
    """It depends on nothing but the two names, and no other pair has it."""
    plain = f"{PREFIX}_{server}__{tool}"
    if re.fullmatch(rf"[A-Za-z0-9_-]{{1,{_LONGEST}}}", plain) and "__" not in f"{server}_":
        return plain
    # The digest comes first, where a plain name has a second underscore.
    digest = hashlib.sha256(orjson.dumps([server, tool])).hexdigest()[:10]
    return (PREFIX + re.sub(r"[^A-Za-z0-9-]+", "_", f"{digest}_{server[:16]}_{tool}"))[:_LONGEST]
