"""Outcomes change routes. Each test has users of its own, so the stack's owner learns nothing."""

import asyncio
import json
from contextlib import aclosing, asynccontextmanager

import pytest

from terret.foundation import embeddings, paths, wiring
from terret.foundation.db import open_database
from terret.foundation.rpc import Caller
from terret.router.__main__ import Router
from terret.router.endpoint import http_session
from terret.router.hot import Hot
from terret.v1.routing_pb2 import ExplainRouteRequest
from tests.launcher.support import no_network, scratch_cache
from tests.support.provider import Raw, call
from tests.support.stack import Stack, lab_config
from tests.support.user import User

TABLES = "orders", "invoices", "payments", "refunds", "shipments", "reviews", "visits", "coupons"
THINGS = "the sea", "autumn", "a lost dog", "the moon", "a city at night", "an old friend", "snow", "a garden"
QUERIES = [f"Write a SQL query that counts {table} for each customer" for table in TABLES]
POEMS = [f"Write a short poem about {thing}" for thing in THINGS]
QUERY, POEM = "Write a SQL query that sums the tickets of each customer", "Write a short poem about a river"


def lines(good_at_queries="lab/narrow", good_at_poems="lab/vast"):
    return [
        {"prompt": prompt, "model": model, "score": int(model == winner)}
        for prompts, winner in ((QUERIES, good_at_queries), (POEMS, good_at_poems))
        for prompt in prompts
        for model in sorted((good_at_queries, good_at_poems))
    ]


def as_file(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def terret(stack, user, *arguments, **options):
    token = user.http.headers["Authorization"].removeprefix("Bearer ")
    return stack.terret(*arguments, env={"TERRET_URL": stack.url, "TERRET_TOKEN": token}, **options)


async def route(user, prompt):
    return await user.post("/v1/route", prompt=prompt, model="auto")


async def qualities(user, prompt):
    return {each["model"]: each["quality"] for each in (await route(user, prompt))["candidates"]}


async def counted(user, **signals):
    """Waits until the router holds just these signals of the user's runs."""
    async with asyncio.timeout(10):
        while True:
            runs = (await user.get("/v1/outcomes"))["runs"]
            held = {name: sum(each[name] for each in runs) for name in runs[0] if name != "model"} if runs else {}
            if {name: number for name, number in held.items() if number} == signals:
                return
            await asyncio.sleep(0.02)


async def put(user, rows, how="finish", expect=200):
    """An import over plain HTTP."""
    prompts = {}
    for row in rows:
        scored = prompts.setdefault(row["prompt"], {"prompt": row["prompt"], "models": [], "scores": []})
        scored["models"].append(row["model"])
        scored["scores"].append(row["score"])
    models = [{"name": name} for name in {row["model"] for row in rows}]
    opened = await user.post("/v1/outcomes/imports", models=models, prompts=len(prompts), outcomes=len(rows))
    path = f"/v1/outcomes/imports/{opened['import_id']}"
    await user.post(f"{path}/prompts", prompts=list(prompts.values()))
    await user.post(f"{path}/{how}", expect=expect)
    return opened["import_id"]


@pytest.fixture
async def pool(stack):
    async with open_database(stack.wiring()[wiring.POSTGRES_URL], "router") as pool:
        yield pool


@asynccontextmanager
async def another_router(stack, pool, owner):
    async with http_session() as session, aclosing(Hot(stack.wiring()[wiring.REDIS_URL])) as hot:
        router = Router(pool, hot, session)
        await router.catalog.start()

        async def ask(prompt):
            request = ExplainRouteRequest(prompt=prompt, model="auto")
            choice = await router.handlers[ExplainRouteRequest](request, Caller(owner))
            return {each.model: each.quality for each in choice.candidates}

        yield ask


async def test_a_rating_moves_prompts_like_it_for_that_user_alone(stack, add_user, provider, workspace, pool):
    user, other = await add_user("admin"), await add_user("member")
    model, before, poem = (await route(user, QUERY))["model"], await qualities(user, QUERY), await qualities(user, POEM)
    provider.script("SELECT 1")
    run = await user.start(workspace, QUERIES[0], model=model)
    await user.finish(run)
    await counted(user, completed=1)
    assert await qualities(user, QUERY) == before

    assert run["run_id"] in terret(stack, user, "rate", "BAD", cwd=workspace).stdout
    await counted(user, bad=1)
    assert (await qualities(user, QUERY))[model] < before[model] - 0.1
    assert (await route(user, QUERY))["model"] != model
    assert await qualities(user, POEM) == pytest.approx(poem, abs=0.01)
    assert await qualities(other, QUERY) == before

    await user.post(f"/v1/runs/{run['run_id']}/rating", rating="good")
    await counted(user, good=1)
    assert (await qualities(user, QUERY))[model] > before[model]
    assert "SQL" not in await pool.fetchval("SELECT o::text FROM outcomes o WHERE run_id = $1", run["run_id"])

    await user.request("DELETE", f"/v1/sessions/{run['session_id']}")
    await counted(user)
    assert await qualities(user, QUERY) == before


async def test_an_undo_counts_against_a_model_until_it_is_redone(add_user, provider, workspace):
    user = await add_user("admin")
    model, before = (await route(user, QUERY))["model"], await qualities(user, QUERY)
    provider.script(call("write_file", path="count.sql", content="SELECT 1"), "Done.")
    run = await user.start(workspace, QUERIES[0], model=model, mode="accept-edits")
    await user.finish(run)

    await user.post(f"/v1/workspaces/{run['workspace_id']}/undo")
    await counted(user, undone=1)
    assert (await route(user, QUERY))["model"] != model

    await user.post(f"/v1/workspaces/{run['workspace_id']}/redo")
    await counted(user, completed=1)
    assert await qualities(user, QUERY) == before


async def test_malformed_calls_count_and_a_refusal_by_the_provider_does_not(add_user, provider, workspace, pool):
    user = await add_user("admin")
    before = await qualities(user, QUERY)
    provider.script(Raw([b"{}"], 400), call("read_file", "{not json"), "Sorry.")
    assert (await user.run(workspace, QUERIES[0], model="lab/vast")).status == "failed"
    run = await user.start(workspace, QUERIES[0], model="lab/coder", local_only=True)
    await user.finish(run)

    await counted(user, malformed=1)
    after = await qualities(user, QUERY)
    assert (after["lab/coder"] < before["lab/coder"], after["lab/vast"]) == (True, before["lab/vast"])
    assert await pool.fetchval("SELECT local_only FROM outcomes WHERE run_id = $1", run["run_id"])


async def test_an_import_is_in_use_at_once_and_counts_once(stack, add_user, tmp_path):
    user, other = await add_user("member"), await add_user("member")
    before = await qualities(user, QUERY)
    (tmp_path / "scores.jsonl").write_text(as_file(lines()))
    assert (
        "32 outcomes of 2 models"
        in terret(stack, user, "models", "import-outcomes", "scores.jsonl", cwd=tmp_path).stdout
    )
    assert [(await route(user, prompt))["model"] for prompt in (QUERY, POEM)] == ["lab/narrow", "lab/vast"]
    assert await qualities(other, QUERY) == before
    learned = await qualities(user, QUERY)

    untidy = [{"Prompt": r["prompt"], "MODEL": r["model"][4:], "score": r["score"], "id": 7} for r in reversed(lines())]
    text = "\ufeff" + as_file(untidy).replace("\n", "\r\n\r\n")
    assert "count once" in terret(stack, user, "models", "import-outcomes", "-", input=text).stdout
    assert await qualities(user, QUERY) == learned
    (first,) = (await user.get("/v1/outcomes"))["imports"]

    later = await put(user, lines("lab/vast", "lab/narrow"))
    assert (await route(user, QUERY))["model"] == "lab/vast"
    await other.request("DELETE", f"/v1/outcomes/imports/{later}", 404)
    terret(stack, user, "models", "forget", later)
    assert await qualities(user, QUERY) == learned
    assert (await user.get("/v1/outcomes"))["imports"] == [first]

    assert await user.request("DELETE", "/v1/outcomes") == {"imports": 1, "runs": 0}
    assert await qualities(user, QUERY) == before


async def test_a_faulty_or_unfinished_import_changes_nothing(stack, add_user):
    user = await add_user("member")
    before = await qualities(user, QUERY)
    rows = [*lines(), {"prompt": QUERY, "model": "narow", "score": 1}]
    refused = terret(stack, user, "models", "import-outcomes", input=as_file(rows), check=False)
    assert (refused.returncode, "Line 33" in refused.stderr, "lab/narrow" in refused.stderr) == (1, True, True)

    opened = await user.post("/v1/outcomes/imports", models=[{"name": "narrow"}], prompts=2, outcomes=2)
    path, good = (
        f"/v1/outcomes/imports/{opened['import_id']}",
        {"prompt": QUERY, "models": ["lab/narrow"], "scores": [0]},
    )
    for fault in {"scores": [2]}, {"scores": []}, {"models": ["lab/vast"]}, {"prompt": " "}:
        await user.post(f"{path}/prompts", expect=400, prompts=[good | fault])
    for _ in range(2):
        await user.post(f"{path}/prompts", prompts=[good])
    await user.post(f"{path}/prompts", expect=409, prompts=[good | {"prompt": prompt} for prompt in POEMS])
    await user.post(f"{path}/finish", expect=409)
    await user.post("/v1/outcomes/imports", expect=400, models=[{"name": "narrow"}], prompts=50_001, outcomes=50_001)
    assert (await qualities(user, QUERY), (await user.get("/v1/outcomes"))["imports"]) == (before, [])


async def test_only_an_admin_shares_and_a_users_own_outcomes_come_on_top(add_user):
    admin, second_admin, member = await add_user("admin"), await add_user("admin"), await add_user("member")
    await put(member, lines(), "share", expect=403)
    shared = await put(admin, lines(), "share")
    try:
        assert (await route(member, POEM))["model"] == "lab/vast"
        await put(member, lines("lab/vast", "lab/narrow"))
        assert [(await route(user, POEM))["model"] for user in (member, admin)] == ["lab/narrow", "lab/vast"]
        await member.request("DELETE", f"/v1/outcomes/shared/{shared}", 403)
    finally:
        await second_admin.request("DELETE", f"/v1/outcomes/shared/{shared}")
    assert not any(each["evidence"] for each in (await route(admin, POEM))["candidates"])


async def test_routers_agree_and_old_evidence_fades(stack, add_user, provider, workspace, pool, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(stack.home))
    monkeypatch.setenv("LAB_KEY", stack.env["LAB_KEY"])
    user = await add_user("admin")
    prior = await qualities(user, QUERY)
    provider.script("SELECT 1")
    run = await user.start(workspace, QUERIES[0], model="lab/coder")
    await user.finish(run)
    await user.post(f"/v1/runs/{run['run_id']}/rating", rating="bad")
    await counted(user, bad=1)
    owner = await pool.fetchval("SELECT owner FROM outcomes WHERE run_id = $1", run["run_id"])

    async with another_router(stack, pool, owner) as ask:
        assert await ask(QUERY) == await qualities(user, QUERY) != prior
        await put(user, lines())
        assert await ask(QUERY) == await qualities(user, QUERY)

    drops = []
    for days in 0, 180, 720:
        await pool.execute("UPDATE outcomes SET at = at - $2 * interval '1 day' WHERE owner = $1", owner, days)
        await pool.execute(
            "UPDATE imports SET created_at = created_at - $2 * interval '1 day' WHERE owner = $1", owner, days
        )
        await pool.execute(
            "UPDATE evidence_versions SET runs = runs + 1, imports = imports + 1 WHERE owner = $1", owner
        )
        now = await qualities(user, QUERY)
        drops.append([prior[model] - now[model] for model in ("lab/coder", "lab/vast")])
    for fresh, older, oldest in zip(*drops, strict=True):
        assert fresh * 0.7 > older > fresh * 0.2 > 0.01 > oldest > 0


async def test_an_evaluation_holds_prompts_out_and_keeps_nothing(stack, add_user, pool):
    user = await add_user("member")
    rows = [*lines("lab/coder", "lab/vast")[2:], {"prompt": POEM, "model": "lab/vast", "score": 1}]
    stored = await pool.fetchval("SELECT count(*) FROM imported_prompts")
    found = json.loads(terret(stack, user, "models", "evaluate", "--json", input=as_file(rows)).stdout)

    assert (found["prompts"], found["incomplete_prompts"]) == (15, 1)
    assert [(each["model"], each["quality"], each["price"]) for each in found["models"]] == [
        ("lab/coder", pytest.approx(7 / 15), pytest.approx(2.8)),
        ("lab/vast", pytest.approx(8 / 15), 0),
    ]
    assert found["preferences"][-1]["quality"] == found["curve"][-1]["quality"] == 1
    assert (found["curve"][0]["price"], found["apgr"] > 1) == (0, True)
    assert await pool.fetchval("SELECT count(*) FROM imported_prompts") == stored


async def test_an_evaluation_weighs_price_by_complexity_as_a_route_does(stack, add_user):
    user = await add_user("member")
    hard = [f"Design a lock-free queue of {table} and prove it correct" for table in TABLES]
    # The dearer model's lead is worth its price only on a hard task.
    scores = {"lab/coder": 1, "lab/vast": 0.87}
    rows = [{"prompt": p, "model": m, "score": score} for p in hard + POEMS for m, score in scores.items()] * 10

    found = json.loads(terret(stack, user, "models", "evaluate", "--json", input=as_file(rows)).stdout)
    terret(stack, user, "models", "import-outcomes", input=as_file(rows))

    assert [(await route(user, prompt))["model"] for prompt in (hard[0], POEMS[0])] == ["lab/coder", "lab/vast"]
    [balanced] = [each for each in found["preferences"] if each["preference"] == "balanced"]
    assert balanced["shares"] == {"lab/coder": 0.5, "lab/vast": 0.5}


@pytest.mark.usefixtures("stack")
@pytest.mark.slow
async def test_without_the_embedder_words_serve_and_a_restart_forgets_nothing(provider, workspace, tmp_path):
    cache = scratch_cache(tmp_path / "cache")
    with (
        no_network() as proxy,
        Stack(tmp_path / "home", lab_config(provider), proxy.env | {"TERRET_CACHE": str(cache)}) as stack,
    ):
        assert proxy.requests
        assert "words and categories alone" in stack.terret("models", "import-outcomes", input=as_file(lines())).stderr
        async with User(stack.url, stack.token) as user:
            provider.script("SELECT 1")
            run = await user.start(workspace, QUERIES[0], model="lab/coder")
            await user.finish(run)
            await user.post(f"/v1/runs/{run['run_id']}/rating", rating="bad")
            await counted(user, bad=1)
            assert [(await route(user, prompt))["model"] for prompt in (QUERY, POEM)] == ["lab/narrow", "lab/vast"]
            assert "words and categories alone" in json.dumps(await route(user, QUERY))
            learned = await qualities(user, QUERY)

        proxy.requests.clear()
        stack.down()
        stack.up()
        assert not proxy.requests
        async with User(stack.url, stack.token) as user:
            assert await qualities(user, QUERY) == learned

            late = cache / embeddings.folder().relative_to(paths.cache())
            late.parent.mkdir()
            late.symlink_to(embeddings.folder())
            assert "Import their files again" in json.dumps(await route(user, QUERY))
            assert await qualities(user, QUERY) == pytest.approx(learned, abs=0.01)
            await put(user, lines())
            assert "words" not in json.dumps(await route(user, QUERY))
