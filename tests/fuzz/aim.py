"""Keeps generated values from making Terret reach an address, a path or a command that the test did not set up."""

import re
from dataclasses import dataclass
from pathlib import Path

_ADDRESS = re.compile(r"url|uri|host|proxy|endpoint|address|remote|repository|issuer")
_PLACE = re.compile(r"path|folder|file|source")


@dataclass(frozen=True)
class Aim:
    folder: Path
    provider_url: str
    # A port of the test's own, on which nothing listens.
    closed_port: int
    teammate: str

    def at(self, rpc, fields):
        """Fields are known by their names, so a new RPC is covered as it is declared."""
        fields = self._tamed("", fields)
        if not isinstance(fields, dict):
            return fields
        given = {
            "RegisterWorkspace": {"path": f"{self.folder}/{fields.get('path') or 'new'}"},
            # A preset brings its vendor's address.
            "AddProvider": {"url": self.provider_url, "preset": ""},
            "UpdateSettings": {"values": {"skills.listing_tokens": _first(fields.get("values"))}},
            "StartProbe": {"options": {"model": "lab/plain", "probes": ["json_mode"], "samples": 1}},
            # Its text names programs and addresses.
            "AddMcpServers": {"text": '{"mcpServers": {"fuzzed": {"command": "true", "disabled": true}}}'},
            "Share": {"team": False, "users": [self.teammate]},
        }
        return fields | given.get(rpc.name, {})

    def _tamed(self, name, value):
        if name == "environment":
            return {}
        if isinstance(value, dict):
            return {key: self._tamed(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._tamed(name, item) for item in value]
        if not (isinstance(value, str) and value):
            return value
        if _ADDRESS.search(name):
            place = f"127.0.0.1:{self.closed_port}"
            return place if "host" in name else f"https://{place}/own.git"
        if "command" in name:
            return "true" + "\0" * ("\0" in value)
        if _PLACE.search(name):
            value = value.replace("..", "_").lstrip("/~")
        # In a prompt, it would attach a file.
        return value.replace("@", "")


def _first(values):
    return next(iter(values.values()), "") if isinstance(values, dict) else ""
