"""The RPCs that show and change the server's settings."""

import asyncio
import difflib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import orjson

from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.settings import (
    LIVE_TABLES,
    Settings,
    check_settings,
    read_settings_file,
    read_tables,
    settings_path,
    with_variables,
)
from terret.foundation.settings.models import Provider
from terret.foundation.settings.values import Section
from terret.foundation.subjects import EVERYONE
from terret.foundation.telemetry import log
from terret.gateway import settings_file
from terret.gateway.audit.settings import changed_by
from terret.gateway.setting_values import FOR_ADMINS, shown
from terret.v1 import settings_pb2 as pb
from terret.v1.catalog_pb2 import ModelDetails, ShowModelRequest
from terret.v1.options_pb2 import ROLE_ADMIN

EDITABLE = (
    "routing",
    "limits",
    "budget",
    "privacy",
    "skills",
    "memory",
    "grounding",
    "approvals",
    "attention",
    "policy",
)
_MAX_BYTES = 256 * 1024
_MAX_ENTRIES = 1000
_MODEL_SECONDS = 8
_KINDS = {
    "string": pb.SETTING_KIND_TEXT,
    "boolean": pb.SETTING_KIND_FLAG,
    "integer": pb.SETTING_KIND_NUMBER,
    "number": pb.SETTING_KIND_NUMBER,
    "array": pb.SETTING_KIND_LIST,
    "object": pb.SETTING_KIND_AMOUNTS,
}
_EXPECTED = {
    pb.SETTING_KIND_FLAG: "true or false",
    pb.SETTING_KIND_NUMBER: "a number, such as 20 or 0.5",
    pb.SETTING_KIND_LIST: 'a JSON list, such as ["a", "b"]',
    pb.SETTING_KIND_AMOUNTS: 'a JSON object, such as {"lab": 10}',
}


@dataclass(frozen=True)
class SettingsHandlers:
    pool: Pool
    bus: Bus
    peers: Peers
    at_start: Settings

    def table(self) -> Handlers:
        return {pb.GetSettingsRequest: self.get, pb.UpdateSettingsRequest: self.update}

    async def get(self, _request: pb.GetSettingsRequest, caller: Caller) -> pb.ServerSettings:
        admin = caller.role == ROLE_ADMIN
        reply, content = pb.ServerSettings(), b""
        try:
            content = read_settings_file()
            settings, tables = _read(content)
        except TerretError as error:
            settings, tables = live_settings.current(), {}
            reply.problem = f"{error.message}\nThe earlier settings still apply."
        for key, described in _described().items():
            section, name = key.split(".")
            setting = reply.settings.add()
            setting.CopyFrom(described)
            value = getattr(getattr(settings, section), name)
            setting.awaits_restart = setting.needs_restart and value != getattr(getattr(self.at_start, section), name)
            setting.withheld = bool(value) and key in FOR_ADMINS and not admin
            if not setting.withheld:
                # As it was written, where checking it has expanded a ~.
                setting.value = shown(name, tables.get(section, {}).get(name, value))
        reply.providers.extend(map(_provider, settings.providers))
        if admin:
            reply.path, reply.read_only = str(settings_path()), settings_file.why_read_only()
            reply.revision = settings_file.revision_of(content)
        return reply

    async def update(self, request: pb.UpdateSettingsRequest, caller: Caller) -> pb.UpdateSettingsResponse:
        if not request.values:
            raise TerretError(Kind.INVALID, 'Give the `values` to change, such as {"budget.daily_usd": "20"}.')
        if request.ByteSize() > _MAX_BYTES:
            raise TerretError(Kind.TOO_LARGE, f"The values of one change take at most {_MAX_BYTES >> 10} KiB.")
        values = {key: _parse(key, text) for key, text in sorted(request.values.items())}
        if values.get("routing.model") not in (None, "auto"):
            await self._check_model(values["routing.model"], caller)
        async with changed_by(self.pool, caller.owner):
            changed, revision = await asyncio.to_thread(settings_file.change, values, request.revision)
        log.info("settings changed", keys=changed, owner=caller.owner)
        await self.bus.tell_of_change(EVERYONE)
        later = [key for key in changed if _described()[key].needs_restart]
        return pb.UpdateSettingsResponse(changed=changed, needs_restart=later, revision=revision)

    async def _check_model(self, name: str, caller: Caller) -> None:
        """A misspelt name would fail every run. One that cannot be checked just now is taken on trust."""
        try:
            request = ShowModelRequest(name=name)
            await self.peers.call_once(request, ModelDetails, caller, _MODEL_SECONDS, wait_for_ready=False)
        except TerretError as error:
            if error.kind in (Kind.NOT_FOUND, Kind.INVALID):
                raise _wrong("routing.model", error.message) from None


@lru_cache(maxsize=1)
def _read(content: bytes) -> tuple[Settings, dict[str, Any]]:
    tables = read_tables(content)
    return check_settings(tables), with_variables(tables)


@lru_cache(maxsize=1)
def _described() -> dict[str, pb.Setting]:
    """Every setting outside [[providers]], without its value."""
    described = {}
    for section, table in Settings():
        for name, field in type(table).model_fields.items() if isinstance(table, Section) else ():
            schema = table.model_json_schema()["properties"][name]
            schema = schema.get("anyOf", [schema])[0]
            described[f"{section}.{name}"] = pb.Setting(
                key=f"{section}.{name}",
                title=field.title,
                description=field.description,
                kind=pb.SETTING_KIND_CHOICE if "enum" in schema else _KINDS[schema["type"]],
                choices=schema.get("enum"),
                default_value=shown(name, field.default),
                editable=section in EDITABLE,
                needs_restart=section not in LIVE_TABLES,
            )
    return described


def _parse(key: str, text: str) -> Any:
    """Gives None for the default."""
    if not (setting := _described().get(key)):
        close = difflib.get_close_matches(key[:100], _described(), n=1)
        raise _wrong(key[:100], "no such setting." + "".join(f" Did you mean {each}?" for each in close))
    if not setting.editable:
        raise _wrong(key, f"can be changed only in config.toml. Those under {', '.join(EDITABLE)} can be changed here.")
    if not (text := text.strip()) or setting.kind not in _EXPECTED:
        return text or None
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        value = None
    if value is None:
        raise _wrong(key, f"must be {_EXPECTED[setting.kind]}.")
    if isinstance(value, list | dict) and len(value) > _MAX_ENTRIES:
        raise _wrong(key, f"has at most {_MAX_ENTRIES:,} entries.")
    return value


def _wrong(key: str, problem: str) -> TerretError:
    return TerretError(Kind.INVALID, f"Nothing was changed:\n  {key}: {problem}")


def _provider(provider: Provider) -> pb.ProviderSettings:
    values = {name: shown(name, value) for name, value in provider if name in provider.model_fields_set - {"name"}}
    return pb.ProviderSettings(name=provider.name, values=values)
