"""Finding a run, and looking back at it: what its model was sent, the files that it left, and running it again."""

import base64
import io
import json
import os
import shutil
import subprocess
import threading
from datetime import UTC, datetime

from PIL import Image

from tests.support.provider import Raw, Reply, call
from tests.support.skills import add_skills, skill

REFUSAL = Raw([b'{"error": {"message": "Not today"}}'], 400, {"Content-Type": "application/json"})


def path_of(run, tail=""):
    return f"/v1/runs/{run['run_id']}{tail}"


async def finished(user, folder, prompt="Do the task.", **fields):
    await user.finish(run := await user.start(folder, prompt, **fields))
    return run


async def test_runs_are_found_by_their_words_and_filters(add_user, stack, provider, workspace, tmp_path):
    user, other = await add_user("admin"), await add_user("admin")
    held = threading.Event()
    provider.script(
        call("write_file", path="src/retry_policy.py", content=""),
        "The Überlauf is mended. 決済が失敗しました",
        REFUSAL,
        "Nothing like it.",
        Reply(["So", held]),
        "Found the marmot.",
    )
    filler = " ".join(f"filler{number}" for number in range(12_000))
    long = await finished(user, workspace, f"Checkout {filler} zeppelin", mode="accept-edits")
    between = datetime.now(UTC).isoformat()
    failed = await finished(user, tmp_path, "Checkout again", input="piped walrus", model="far/big")
    await finished(other, workspace, "Checkout zeppelin")
    await user.post(path_of(long, "/rating"), rating="good")
    live = await user.start(workspace, "Look around", session_id=long["session_id"])
    await user.until(live, "text_delta")
    names = {long["run_id"]: "long", failed["run_id"]: "failed", live["run_id"]: "live"}

    async def found(**query):
        page = await user.get("/v1/runs", **query)
        assert not page["unsearched"]
        return " ".join(names[run["run_id"]] for run in page["runs"])

    for query, expected in [
        ({"search": "CHECK"}, "failed long"),
        ({"search": "zeppelin filler7 filler11999 überlauf retry_policy.py"}, "long"),
        ({"search": "失敗"}, "long"),
        ({"search": "'walrus':* & !"}, "failed"),
        ({"search": "walrus zeppelin"}, ""),
        ({"search": "look"}, "live"),
        ({"search": "marmot"}, ""),
        ({"search": "checkout", "status": "failed"}, "failed"),
        ({"status": "running"}, "live"),
        ({"model": "far/big"}, "failed"),
        ({"rating": "good"}, "long"),
        ({"since": between}, "live failed"),
        ({"until": between, "since": "0001-01-01T00:00:00Z"}, "long"),
        ({"until": "9999-01-01T00:00:00Z", "workspace_id": long["workspace_id"]}, "live long"),
        ({"since": between, "session_id": long["session_id"]}, "live"),
    ]:
        assert await found(**query) == expected, query
    first = await user.get("/v1/runs", search="checkout", limit=1)
    assert await found(search="checkout", cursor=first["next_cursor"]) == "long"
    for search, why in ("?!", "needs a letter"), (filler[:400], "at most 20 words"):
        assert why in (await user.get("/v1/runs", 400, search=search))["error"]["message"]

    await user.start(workspace, "And the badger", session_id=live["session_id"])
    held.set()
    await user.finish(live)
    assert await found(search="look marmot badger") == "live"
    as_user = {"TERRET_URL": stack.url, "TERRET_TOKEN": user.token}
    listed = stack.terret("runs", "list", "checkout", "--since", "1h", "--status", "failed", "--json", env=as_user)
    assert [run["run_id"] for run in json.loads(listed.stdout)] == [failed["run_id"]]
    await user.request("DELETE", f"/v1/sessions/{long['session_id']}")
    assert await found(search="checkout") == "failed"


def received(request):
    """A request as the provider got it, in the terms of `shown`."""
    messages = [
        (m["role"], m["content"] or "", [(c["id"], *c["function"].values()) for c in m.get("tool_calls", [])])
        for m in request["messages"]
    ]
    functions = [tool["function"] for tool in request.get("tools", [])]
    return messages, [
        (tool["name"], tool["description"], sorted(tool["parameters"]["properties"])) for tool in functions
    ]


def shown(given):
    messages = [("system", given["system"], [])]
    for m in given["messages"]:
        # The router joins a user's messages that follow each other.
        before = f"{messages.pop()[1]}\n\n" if messages[-1][0] == m["speaker"] == "user" else ""
        calls = [(c["call_id"], c["name"], c["arguments"]) for c in m["tool_calls"]]
        messages.append((m["speaker"], before + m["text"], calls))
    tools = [(t["name"], t["description"], sorted(json.loads(t["parameters"])["properties"])) for t in given["tools"]]
    return messages, tools


async def test_what_was_sent_is_what_the_provider_received_at_every_step(add_user, stack, provider, workspace):
    user, other = await add_user("admin"), await add_user("admin")
    await add_skills(user, skill("ledger", "Audits ledgers.", "Count twice."))
    for number in range(3):
        (workspace / f"{number}.txt").write_text(f"Page {number} of the ledger. " * 20)
    held, never = threading.Event(), threading.Event()
    reads = [call("read_file", path=f"{number}.txt") for number in range(3)]
    provider.script(Reply(["Reading", held], reads), *["A long story. " * 700] * 4)
    first = await user.start(workspace, "Audit @0.txt", skills=["ledger"])
    await user.until(first, "text_delta")
    in_flight = await user.get(path_of(first, "/sent"))
    await user.start(workspace, "Mind page 2.", session_id=first["session_id"])
    held.set()
    await user.finish(first)
    runs = [first] + [await finished(user, workspace, "Go on.", session_id=first["session_id"]) for _ in range(3)]
    requests = provider.requests

    fork = (await user.post(f"/v1/sessions/{first['session_id']}/fork"))["session_id"]
    provider.script(*[lambda body: f"Summary or answer {len(provider.requests)}."] * 12)
    runs.append(small := await finished(user, workspace, "Shorter.", session_id=fork, model="lab/narrow"))
    runs.append(await user.post(f"/v1/sessions/{fork}/compact", focus="the totals"))
    await user.finish(runs[-1])
    requests += provider.requests
    provider.script(REFUSAL, "Taken over.", REFUSAL, Reply(["So", never]))
    runs.append(moved := await finished(user, workspace, "Once more.", session_id=fork, model="auto"))
    runs.append(await finished(user, workspace, "Fail.", session_id=fork, model="lab/coder"))
    runs.append(await user.start(workspace, "Stop.", session_id=fork, model="lab/coder"))
    await user.until(runs[-1], "text_delta")
    await user.post(path_of(runs[-1], "/cancel"))
    await user.finish(runs[-1])
    requests += provider.requests

    steps = {}
    for run in runs:
        count = (await user.get(path_of(run, "/sent")))["steps"]
        steps[run["run_id"]] = [await user.get(path_of(run, "/sent"), step=step + 1) for step in range(count)]
    inputs = [given for each in steps.values() for sent in each for given in sent["inputs"]]
    for given, request in zip(inputs, requests, strict=True):
        assert shown(given) == received(request)

    opening, steered = steps[first["run_id"]]
    assert (in_flight["inputs"], in_flight["unanswered"]) == (opening["inputs"], True)
    assert (opening["same_system"], steered["same_system"], steered["same_messages"]) == (False, True, 1)
    summary, after = steps[small["run_id"]]
    assert (summary["summary"], len(summary["inputs"]) > 1, after["same_messages"]) == (True, True, 0)
    assert [sent["unanswered"] for sent in steps[moved["run_id"]]] == [True, False]
    assert "1 to 2" in (await user.get(path_of(first, "/sent"), 404, step=3))["error"]["message"]
    await other.get(path_of(first, "/sent"), 404)
    as_user = {"TERRET_URL": stack.url, "TERRET_TOKEN": user.token}
    printed = stack.terret("runs", "sent", first["run_id"], 2, "--new", env=as_user).stdout
    assert "Mind page 2." in printed
    assert "Count twice." not in printed


def git(folder, *arguments, given=None):
    subprocess.run(["git", *arguments], input=given, cwd=folder, check=True)


def tree(folder):
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in paths
    }


async def test_files_come_as_the_run_left_them_and_git_takes_its_patch(user, add_user, stack, provider, tmp_path):
    folder, copy = tmp_path / "repository/app", tmp_path / "copy"
    folder.mkdir(parents=True)
    git(folder.parent, "init", "-q")
    before = {"dos.txt": b"a\r\nb\r\n", "old é.txt": b"caf\xe9\n", "gone": b"x\n", "run.sh": b"ls", "logo": b"\0\1"}
    for name, data in (before | {"to-link": b"y\n", "to-folder": b"z\n"}).items():
        (folder / name).write_bytes(data)
    shutil.copytree(folder.parent, copy)
    script = r"""
        printf 'a\r\nc\r\nd' > dos.txt; printf 'th\351\n' >> 'old é.txt'; rm gone to-link to-folder; chmod +x run.sh
        printf '\0\2\377' > logo; ln -s run.sh to-link; mkdir to-folder; : > 'to-folder/em"pty'; seq 700000 > big.txt
        echo KEY=hunter2 > .env; cp .env notes.txt
    """
    provider.script(call("shell", command=script), call("write_file", path="new.md", content="# New\n"), "Done.")
    run = await user.start(folder, mode="accept-all")
    assert (await user.finish(run, approve=True)).results == ["ok", "ok"]
    left = tree(folder)
    (folder / "big.txt").write_text("Changed since.")

    listed = await user.get(path_of(run, "/artifacts"))
    assert {file["path"]: file["withheld"] for file in listed["artifacts"] if file["withheld"]} == {
        ".env": "it may hold secrets",
        "notes.txt": "it may hold secrets",
        "gone": "it was deleted",
        "to-folder": "it was deleted",
        "to-link": "it is a link",
    }
    logo = await user.get(path_of(run, "/artifact"), path="logo")
    assert base64.b64decode(logo["data"]) == b"\0\2\377"
    stack.terret("runs", "save", run["run_id"], "big.txt", tmp_path / "saved")
    assert (tmp_path / "saved").read_bytes() == left["big.txt"][0]
    for path, status in ("notes.txt", 403), (".env", 403), ("gone", 404), ("../app/logo", 404):
        await user.get(path_of(run, "/artifact"), status, path=path)

    patch, offset = b"", 0
    while not patch or offset:
        piece = await user.get(path_of(run, "/patch"), offset=offset)
        patch, offset = patch + base64.b64decode(piece["data"]), piece["next_offset"]
    assert b"hunter2" not in patch
    assert b"# Left out: notes.txt (it may hold secrets)" in patch
    git(copy / "app", "apply", given=patch)
    assert tree(copy / "app") == {path: file for path, file in left.items() if path not in (".env", "notes.txt")}

    other = await add_user("admin")
    for tail in "/artifacts", "/artifact?path=logo", "/patch":
        await other.request("GET", path_of(run, tail), 404)


async def test_running_again_sends_the_same_request_and_keeps_the_label(add_user, stack, provider, workspace):
    user, other = await add_user("admin"), await add_user("admin")
    await add_skills(user, skill("ledger", "Audits ledgers.", "Count twice."))
    Image.new("RGB", (40, 20), "red").save(picture := io.BytesIO(), "jpeg")
    image = {"name": "shot.jpg", "data": base64.b64encode(picture.getvalue()).decode()}
    held = threading.Event()
    provider.script("One.", "Two.", Reply(["Three", held]), "Four.")
    fields = {"input": "piped", "images": [image], "skills": ["ledger"], "mode": "accept-edits", "local_only": True}
    original = await user.run(workspace, "Audit. " * 100, **fields)
    run = original[0]

    again = await user.post(path_of(run, "/again"), idempotency_key="once")
    repeated = await user.finish(again)
    assert (await user.post(path_of(run, "/again"), idempotency_key="once"))["run_id"] == again["run_id"]
    assert (again["session_id"] != run["session_id"], again["local_only"]) == (True, True)
    assert provider.requests[1] == provider.requests[0]
    assert (repeated[0]["images"], repeated[0]["mode"]) == (run["images"], "accept-edits")

    retry = await user.post(path_of(run, "/again"), same_session=True, model="lab/vast", mode="plan")
    await user.until(retry, "text_delta")
    assert (retry["session_id"], retry["mode"], provider.requests[2]["model"]) == (run["session_id"], "plan", "vast")
    await user.post(path_of(run, "/again"), 409, same_session=True)
    held.set()
    assert not (await user.finish(retry)).of("steered")

    in_cloud = await user.finish(await user.post(path_of(run, "/again"), model="far/big"))
    assert (in_cloud.status, len(provider.requests)) == ("failed", 3)
    await other.post(path_of(run, "/again"), 404)
    await user.post(path_of(await user.post(f"/v1/sessions/{run['session_id']}/reset"), "/again"), 409)
    as_user = {"TERRET_URL": stack.url, "TERRET_TOKEN": user.token}
    assert "Four." in stack.terret("runs", "again", run["run_id"], "--mode", "ask", env=as_user).stdout
