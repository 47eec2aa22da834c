"""Models with enough evidence for findings, and what an operator would write about them."""

import secrets
from contextlib import asynccontextmanager

from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from tests.support.planted import Planted, probe

FRONT = {
    "summary": "This edition reports on one endpoint.",
    "authors": [{"name": "Test Author", "affiliation": "Independent"}],
    "license": "CC-BY-4.0",
    "disclosure": "Code computed every claim. No model wrote any of it.",
}


@asynccontextmanager
async def planted_model(config_file, **behaviour):
    """Gives the name of a new model of a new provider. No leaderboard of another test has it."""
    provider, model = f"p{secrets.token_hex(4)}", f"m{secrets.token_hex(4)}"
    with Planted(**behaviour) as endpoint:
        config_file.write_text(config_file.read_text() + endpoint.config(provider, id=model))
        yield f"{provider}/{model}"


async def probe_well(admin, model):
    """Two runs of the cheapest probe. With FRONT, a candidate of a model that passes them gets `publish`."""
    for _ in range(2):
        run = await probe(admin, model, probes=["json_mode"], samples=20)
        assert run["status"] == "completed", run


async def candidate(admin, *models, **front):
    """A candidate of these models, with FRONT and then these fields."""
    made = await admin.post("/v1/atlas/editions", kind="candidate", models=list(models))
    return await rewrite(admin, made, **front)


async def rewrite(admin, edition, **front):
    clear = [*{*FRONT, "summary_generated", "citations", "figures", "comparisons", "venues"}]
    body = {"front": FRONT | front, "clear": clear}
    return await admin.request("PATCH", f"/v1/atlas/editions/{edition['edition_id']}", json=body)


def atlas_database(stack):
    return open_database(stack.wiring()[POSTGRES_URL], "scientia_atlas")
