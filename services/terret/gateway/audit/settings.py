"""Records changes to config.toml, by comparing it with what the log last saw. So of several replicas, one does.

An edit by hand is noticed within five seconds, or at the next start. One that is invalid, or taken back sooner, has no
entry. The values of `privacy.workspaces` and `privacy.patterns` are never recorded.
"""

import hashlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

import orjson
from pydantic import BaseModel

from terret.foundation import live_settings
from terret.foundation.db import Connection, Pool, take_lock
from terret.foundation.redaction import without_secrets
from terret.foundation.settings import Settings
from terret.gateway.audit.log import fitted, record
from terret.gateway.setting_values import FOR_ADMINS, shown

_MAX_VALUE = 1900


@asynccontextmanager
async def changed_by(pool: Pool, actor: str) -> AsyncIterator[None]:
    """What the block does to the file is `actor`'s doing, and what was done before it is not."""
    await note_edits(pool)
    async with _turn(pool) as connection:
        yield
        await _compare(connection, "settings.changed", actor)


async def note_edits(pool: Pool) -> None:
    async with _turn(pool) as connection:
        await _compare(connection, "settings.edited", "")


@asynccontextmanager
async def _turn(pool: Pool) -> AsyncIterator[Connection]:
    async with pool.acquire() as connection, connection.transaction():
        # Writing the file can take longer than a transaction may otherwise stand still.
        await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '15s'")
        await take_lock(connection, "audit settings")
        yield connection


async def _compare(connection: Connection, action: str, actor: str) -> None:
    now = _snapshot(live_settings.current())
    stored = await connection.fetchval("SELECT settings FROM audit_sources")
    before = orjson.loads(stored) if stored else now
    if stored and before == now:
        return
    for key in sorted(before.keys() | now.keys()):
        old, new = before.get(key), now.get(key)
        # Any other that comes or goes does so with a version of Terret.
        if old != new and ((old and new) or key.startswith("providers.")):
            change = " → ".join((each and each[0]) or "(not set)" for each in (old, new))
            hidden = old and new and old[0] == new[0]
            await record(
                connection, action, actor=actor, target=key, detail=change + " (a hidden part changed)" * bool(hidden)
            )
    await connection.execute("UPDATE audit_sources SET settings = $1", orjson.dumps(now).decode())


def _snapshot(settings: Settings) -> dict[str, list[str]]:
    """Each value as it may be shown, and 16 bits of its digest: enough to see a secret change, and not to find it."""
    snapshot = {}
    for key, value in _values(settings):
        exact = orjson.dumps(value, default=lambda each: dict(each) if isinstance(each, BaseModel) else str(each))
        text = f"({len(value)} hidden)" if key in FOR_ADMINS and value else shown(_name(key), value)
        snapshot[key] = [without_secrets(fitted(text, _MAX_VALUE)), hashlib.sha256(exact).hexdigest()[:4]]
    return snapshot


def _values(settings: Settings) -> Iterator[tuple[str, Any]]:
    for section, table in settings:
        if isinstance(table, BaseModel):
            yield from ((f"{section}.{name}", value) for name, value in table)
    for provider in settings.providers:
        for name in provider.model_fields_set - {"name", "models"}:
            yield f"providers.{provider.name}.{name}", getattr(provider, name)
        for model in provider.models:
            yield f"providers.{provider.name}/{model.id}", model.model_dump(exclude_unset=True)


def _name(key: str) -> str:
    """A model's id says nothing of how to show its settings."""
    return "" if "/" in key else key.rpartition(".")[2]
