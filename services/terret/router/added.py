"""The providers that were added through the API. Their secrets are stored encrypted.

Keys, headers and credentials in a URL are sealed with AES-GCM, and never returned or logged. Every replica must have
the same secret.
"""

import asyncio
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

import orjson
from yarl import URL

from terret.foundation import cipher, wiring
from terret.foundation.db import OUTAGES, Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.settings.models import Provider
from terret.foundation.telemetry import log

# No replica uses a copy of the table that is older, so a change is in use everywhere after this long.
_FRESH_SECONDS = 0.25
_READ_SECONDS = 2


@dataclass(frozen=True)
class Added:
    id: str
    owner: str
    provider: Provider
    key: str = field(repr=False)
    # Why its secrets cannot be read.
    problem: str = ""


class AddedProviders:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._known: tuple[Added, ...] = ()
        self._read_at = -float("inf")
        self._reading = asyncio.Lock()
        self._noted: bool | None = None

    async def current(self) -> tuple[Added, ...]:
        """The same object until they change. While Postgres is away, those that were last read."""
        oldest = time.monotonic() - _FRESH_SECONDS
        if self._read_at < oldest:
            async with self._reading:
                if self._read_at < oldest:
                    await self._read()
        return self._known

    async def put(self, owner: str, provider: Provider, key: str, *, replace: bool) -> None:
        """Returns once every replica would use it."""
        settings, sealed = _seal(provider, key)
        stored = await self._pool.fetchval(
            """INSERT INTO providers (id, name, owner, settings, sealed) VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (name) DO UPDATE SET id = $1, owner = $3, settings = $4, sealed = $5 WHERE $6
               RETURNING id""",
            *(new_id("provider"), provider.name, owner, settings, sealed, replace),
        )
        if not stored:
            raise already_added(provider.name)
        await self._spread()

    async def remove(self, name: str) -> None:
        await self._pool.execute("DELETE FROM providers WHERE name = $1", name)
        await self._spread()

    async def _spread(self) -> None:
        await asyncio.sleep(_FRESH_SECONDS)
        await self.current()

    async def _read(self) -> None:
        began = time.monotonic()
        try:
            async with asyncio.timeout(_READ_SECONDS):
                rows = await self._pool.fetch(
                    """SELECT id, owner, CASE WHEN id <> ALL($1) THEN settings END, sealed
                       FROM providers ORDER BY added_at""",
                    [each.id for each in self._known],
                )
        except (*OUTAGES, OSError) as error:
            log.warning("added providers not read", error=type(error).__name__)
            self._read_at = time.monotonic()
            return
        known = {each.id: each for each in self._known}
        if [row["id"] for row in rows] != list(known):
            self._known = tuple(known.get(row["id"]) or _unseal(*row) for row in rows)
        self._read_at = began
        if self._noted != bool(rows):
            self._noted = bool(rows)
            _note_for_launcher(self._noted)


def already_added(name: str) -> TerretError:
    return TerretError(
        Kind.CONFLICT, f"The provider {name} has been added already. Use --replace to change it, or another --name."
    )


def _note_for_launcher(any_added: bool) -> None:
    if path := os.environ.get(wiring.ADDED_NOTE):
        try:
            Path(path).touch() if any_added else Path(path).unlink(missing_ok=True)
        except OSError as error:
            log.warning("added providers not noted", error=error.strerror)


def _seal(provider: Provider, key: str) -> tuple[str, bytes | None]:
    url = URL(provider.base_url)
    shown = str(url.with_user(None).with_query(None))
    fields = provider.model_dump(include={"name", "preset", "dialect", "locality", "models"}, exclude_none=True)
    settings = orjson.dumps(fields | {"base_url": shown, "api_key_env": None})
    if not (key or provider.headers or url.user or url.password or url.query_string):
        return settings.decode(), None
    secrets = orjson.dumps({"key": key, "headers": provider.headers, "base_url": provider.base_url})
    return settings.decode(), cipher.seal(wiring.require(wiring.PROVIDER_SECRET), secrets, settings)


def _unseal(added_id: str, owner: str, settings: str, sealed: bytes | None) -> Added:
    fields, problem = orjson.loads(settings), ""
    if sealed:
        if secrets := cipher.unseal(os.environ.get(wiring.PROVIDER_SECRET, ""), sealed, settings.encode()):
            fields |= orjson.loads(secrets)
        else:
            problem = (
                f"The key of the provider {fields['name']} cannot be decrypted: it was stored under another secret. "
                f"Restore the file provider-secret in Terret's home ({wiring.PROVIDER_SECRET} on a server) and "
                "restart, or give the key again with `terret models add --replace`."
            )
    key = fields.pop("key", "")
    return Added(added_id, owner, Provider.model_validate(fields), key, problem)
