"""Repeated runs of one CSV clean-up, from which a candidate grows."""

import json

from tests.support.offers import eventually
from tests.support.provider import Raw, call

DRAFT = """\
---
name: clean-csv
description: Clean up a CSV file: drop its duplicate rows and sort the rest.
---

1. Read the file.
2. Run `sort -u` on it, into clean.csv.
3. Read clean.csv, and note what was done in report.md.
"""
STEPS = ["read_file *.csv", "shell sort", "read_file *.csv", "write_file *.md"]
REQUESTS = {
    "orders": "Clean up orders.csv, please.",
    "visits": "There are duplicate rows in visits.csv. Get rid of them.",
    "stock": "Can you tidy stock.csv for Marguerite?",
    "leads": "leads.csv is a mess: dedupe and sort it",
    "rooms": "I need rooms.csv without the repeated lines.",
}
REFUSED = Raw([b'{"error": {"message": "no"}}'], 400, {"Content-Type": "application/json"})


def clean_up(name):
    return [
        call("read_file", path=f"{name}.csv"),
        call("shell", command=f"sort -u {name}.csv > clean.csv"),
        call("read_file", path="clean.csv"),
        call("write_file", path="report.md", content="Dropped the duplicates.\n"),
    ]


def cleaner(body):
    """A model that does the clean-up of whichever file it was asked about, and drafts when it is asked to."""
    if not body.get("tools"):
        return DRAFT
    asked = json.dumps([message for message in body["messages"] if message["role"] == "user"])
    name = next(name for name in REQUESTS if f"{name}.csv" in asked)
    return [*clean_up(name), "Done."][sum(message["role"] == "tool" for message in body["messages"])]


async def run_clean_up(user, provider, folder, name, prompt="", calls=None, ending="Done.", **fields):
    """In a workspace of its own, under `folder`. Without `provider`, the script is left as it is."""
    workspace = folder / f"{name}{len(list(folder.iterdir()))}"
    workspace.mkdir()
    (workspace / f"{name}.csv").write_text("b,2\na,1\nb,2\n")
    if provider:
        provider.script(*(calls or clean_up(name)), ending)
    run = await user.start(workspace, prompt or REQUESTS[name], mode="accept-all", **fields)
    events = await user.finish(run)
    assert set(events.results) == {"ok"}, events.of("tool_finished")
    return run


async def candidates(user, **query):
    return (await user.get("/v1/candidates", **query))["candidates"]


async def candidate_with(user, **fields):
    """The whole of the user's candidate that has these values, once there is one."""

    async def look():
        return [each for each in await candidates(user, all="true") if fields.items() <= each.items()]

    (found,) = await eventually(look)
    return await user.get(f"/v1/candidates/{found['candidate_id']}")


async def mined_candidate(user, provider, folder, runs=4):
    for name in list(REQUESTS)[:runs]:
        await run_clean_up(user, provider, folder, name)
    return await candidate_with(user, supporting_runs=runs)


async def developed(user, candidate, **fields):
    """Asks for its draft and trial, and waits for both. Script the provider first, as with `always(cleaner)`."""
    await user.post(f"/v1/candidates/{candidate['candidate_id']}/develop", **fields)
    return await candidate_with(user, candidate_id=candidate["candidate_id"], working=False)
