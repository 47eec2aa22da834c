"""The official suite, in client mode. Terret declares no OAuth, elicitation or extension, so those are left out."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from terret.launcher import programs
from tests.support.mcp_packages import command_for

pytestmark = pytest.mark.slow

SCENARIOS = {
    "2025-11-25": ["initialize", "tools_call", "sse-retry", "json-schema-2020-12-preservation"],
    "2026-07-28": [
        *("tools_call", "request-metadata", "http-standard-headers", "http-custom-headers"),
        *("http-invalid-tool-headers", "json-schema-ref-no-deref", "json-schema-2020-12-preservation"),
    ],
}


@pytest.mark.parametrize(("revision", "scenario"), [(key, each) for key, all_ in SCENARIOS.items() for each in all_])
async def test_the_client_conforms(revision, scenario, tmp_path):
    # The suite listens on every interface, so it gets a network that has only loopback.
    alone = await programs.ensure(programs.BUBBLEWRAP), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"
    client = f"{sys.executable} -m tests.support.mcp_conformance_client"
    options = "--command", client, "--scenario", scenario, "--spec-version", revision, "--output-dir", tmp_path
    suite = await asyncio.create_subprocess_exec(
        *alone,
        *await command_for("conformance"),
        "client",
        "--timeout",
        "180000",
        *options,
        cwd=Path(__file__).parents[2],
    )

    assert await suite.wait() == 0
    statuses = [check["status"] for file in tmp_path.rglob("checks.json") for check in json.loads(file.read_text())]
    print("checks:", {status: statuses.count(status) for status in set(statuses)})
    assert "SUCCESS" in statuses
    assert not {"FAILURE", "WARNING"} & set(statuses)
