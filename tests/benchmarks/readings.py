"""Every public RPC that reads, as requests about one user's data."""

import json
from functools import partial
from pathlib import Path

_ACTIONS = Path(__file__).parents[2] / "contracts/actions.json"
# Of the optional arguments, those that choose rows. A word that nothing holds makes a filter look furthest.
_FILTERS = {"all": "true", "waiting": "true", "unfinished": "true", "shared": "true", "search": "zyzzyva"}
_FILTERS |= {"model": "lab/narrow", "kind": "skill", "outcome": "refused", "action": "token", "rating": "bad"}


async def readings(user, events, filters=True):
    """By a name that begins with the path. `events` are those of a run that changed files.

    Each RPC comes with its required arguments, and again with each filter. One that needs something that the user does
    not have, such as an edition, is left out.
    """
    run = await user.get(f"/v1/runs/{events[0]['run_id']}")
    known = {name: run[name] for name in ("run_id", "session_id", "workspace_id")}
    known |= {"user": user.name, "call_id": events.of("tool_finished")[0]["call_id"]}
    for path, field in {
        "/v1/approvals?all=true": "approval_id",
        "/v1/skills": "skill_id",
        "/v1/research/documents": "document_id",
        "/v1/atlas/profiles": "profile_id",
    }.items():
        rows = next(value for value in (await user.request("GET", path)).values() if isinstance(value, list))
        if rows:
            known[field] = rows[0][field]
    required = known | {"path": "notes.txt", "query": "invoices", "prompt": "Sort the invoices.", "name": "lab/coder"}
    required |= {"skill": "chore-00001", "trait": "latency"}
    found = {}
    for action in json.loads(_ACTIONS.read_text()):
        needs = [argument["name"] for argument in action["arguments"] if argument["required"]]
        if action["effect"] != "reads" or action["output"] == "stream" or not set(needs) <= set(required):
            continue
        method, path = action["http"].split()
        given = {name: required[name] for name in needs if f"{{{name}}}" not in path}
        choices = known | _FILTERS if filters else {}
        options = [each["name"] for each in action["arguments"] if each["name"] in choices and not each["required"]]
        for option in "", *options:
            fields = given | ({option: choices[option]} if option else {})
            body = {"params" if method == "GET" else "json": fields}
            async with user.http.request(method, path.format(**required), **body) as response:
                assert response.status < 500, await response.text()
                if response.status == 200:
                    name = f"{path}?{option}" if option else path
                    found[name] = partial(_read, user, method, path.format(**required), body)
    return found


async def _read(user, method, path, body):
    async with user.http.request(method, path, **body, raise_for_status=True) as response:
        await response.read()
