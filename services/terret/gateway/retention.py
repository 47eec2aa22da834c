"""Deletes the tokens that expired or were revoked more than `retention.tokens_days` ago."""

from collections.abc import AsyncIterator
from datetime import datetime

from terret.foundation.db import Pool

_DELETE = """
DELETE FROM tokens WHERE id IN (SELECT id FROM tokens WHERE least(expires_at, revoked_at) < $1 LIMIT 1000) RETURNING id
"""


async def delete_tokens(pool: Pool, before: datetime) -> AsyncIterator[int]:
    while deleted := await pool.fetch(_DELETE, before):
        yield len(deleted)
