"""Files reach the library, through the command's own code and the gateway."""

import json
import os
from base64 import b64encode

import pytest

from terret.cli import grounding, library_adding, memory_import
from terret.cli.memory import Place
from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from tests.support.judging import judge
from tests.support.pdfs import pdf

TIDES = "The moon pulls the sea, so that harbours flood twice a day."


@pytest.fixture
async def member(stack, add_user, monkeypatch, tmp_path):
    member = await add_user("member")
    monkeypatch.setenv("TERRET_URL", stack.url)
    monkeypatch.setenv("TERRET_TOKEN", member.token)
    monkeypatch.setenv("TERRET_HOME", str(tmp_path / "home"))
    return member


@pytest.fixture
def add(member, capsys, monkeypatch):
    """`terret research add --json`. Its result also has the paths that were sent."""
    sent, ask = [], library_adding._ask

    async def noting(client, request):
        sent.extend(file.path for file in request.files if hasattr(file, "data"))
        return await ask(client, request)

    async def add(place, local_only=False):
        sent.clear()
        status = await library_adding.add(str(place), local_only, True, True)
        said = json.loads(capsys.readouterr().out)
        files = {file["path"]: file for file in said["files"]}
        changes = {path: file["change"] for path, file in files.items()}
        return said | {"status": status, "sent": sorted(sent), "files": files, "changes": changes}

    monkeypatch.setattr(library_adding, "_ask", noting)
    return add


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())


async def hits(user, query):
    return (await user.post("/v1/research/search", query=query, limit=20))["hits"]


async def test_a_folder_is_added_and_then_only_what_changed(member, add, workspace, tmp_path):
    book = pdf(["A preface."], ["Glaciers carve valleys."])
    write(workspace, {"sea/tides.md": TIDES, "Book.PDF": book, "empty.txt": "", "gone.md": "Comets return."})
    write(workspace, {".gitignore": "out/\n", "out/a.md": "x", ".notes.md": "x", "passwords.txt": "x", "a.png": "x"})
    write(workspace, {"deploy": "-----BEGIN OPENSSH PRIVATE KEY-----\n", os.fsdecode(b"caf\xe9.md"): "x"})
    write(tmp_path, {"outside.md": "x"})
    (workspace / "link.md").symlink_to(tmp_path / "outside.md")

    first = await add(workspace)

    added = dict.fromkeys(("sea/tides.md", "Book.PDF", "gone.md"), "added")
    assert (first["status"], first["changes"]) == (1, added | {"empty.txt": "failed", "caf\ufffd.md": "failed"})
    assert {each["path"]: each["reason"] for each in first["skipped"]} == {
        **dict.fromkeys((".gitignore", ".notes.md"), "hidden"),
        **dict.fromkeys(("passwords.txt", "deploy"), "like secrets"),
        "out/": "ignored",
        "a.png": "in other formats",
        "link.md": "links that leave the folder",
    }
    best = (await hits(member, "glaciers"))[0]
    assert (best["source_id"], best["page"]) == ("Book.PDF", 2)
    assert (await member.get("/v1/research/library"))["waiting_passages"] == 0
    (failed,) = (await member.get("/v1/research/files"))["files"]
    assert (failed["path"], failed["reason"]) == ("empty.txt", "It is empty.")

    (workspace / os.fsdecode(b"caf\xe9.md")).unlink()
    write(workspace, {"sea/tides.md": "Currents carry warmth north.", "empty.txt": "Bees dance."})
    await member.request("DELETE", f"/v1/research/documents/{first['files']['gone.md']['document_id']}")
    second = await add(workspace)

    assert (second["status"], second["sent"]) == (0, ["empty.txt", "gone.md", "sea/tides.md"])
    assert second["changes"] == added | {"empty.txt": "added", "sea/tides.md": "updated", "Book.PDF": "unchanged"}
    assert TIDES not in [hit["text"] for hit in await hits(member, TIDES)]

    (workspace / "gone.md").unlink()
    assert (second["gone"], (await add(workspace))["gone"]) == ([], ["gone.md"])

    write(workspace, {"sea/tides.md": "Salt makes water dense."})
    assert (await add(workspace / "sea/tides.md"))["changes"] == {"tides.md": "added"}
    found = [hit["source_id"] for hit in await hits(member, "salt currents")]
    assert "tides.md" in found and "sea/tides.md" not in found


async def test_each_way_of_being_local_only_hides_a_file_from_agents(member, add, workspace, config_file, with_token):
    privacy = f'[privacy]\nworkspaces = ["{workspace}/listed"]\npatterns = ["Project Heron"]\n'
    config_file.write_text(config_file.read_text() + privacy)
    write(workspace, {"listed/a.md": "Otters nap.", "ruled/b.md": "Otters swim far.", "c.md": "Project Heron: otters."})
    write(workspace, {"ruled/.terret/rules.toml": "local_only = true", "open.md": "Otters eat crabs at dusk."})
    agent = await with_token(member, agent=True)

    files = (await add(workspace))["files"]

    assert [path for path, file in files.items() if not file["local_only"]] == ["open.md"]
    assert [hit["source_id"] for hit in await hits(agent, "otters")] == ["open.md"]
    assert (await add(workspace, local_only=True))["sent"] == ["open.md"]
    assert (await add(workspace))["files"]["open.md"]["local_only"]
    assert await hits(agent, "otters") == [] and len(await hits(member, "otters")) == 4


async def test_an_upload_that_a_dead_replica_held_is_finished_without_being_sent_again(stack, member, add, workspace):
    write(workspace, {"tides.md": TIDES})
    document_id = (await add(workspace))["files"]["tides.md"]["document_id"]
    async with open_database(stack.wiring()[POSTGRES_URL], "research") as pool:
        # As a kill leaves it between the document's commit and the upload's.
        await pool.execute(
            """UPDATE uploads SET change = 2, data = $2, kept_as = NULL, holder = 'dead',
               held_until = now() + interval '0.2 seconds' WHERE owner = $1""",
            *(member.name, TIDES.encode()),
        )

    again = await add(workspace)

    assert (again["sent"], again["changes"]) == ([], {"tides.md": "added"})
    assert [each["document_id"] for each in (await member.get("/v1/research/documents"))["documents"]] == [document_id]


async def test_an_upload_is_its_owners_and_needs_a_plain_path(member, add_user):
    files = [{"path": path, "data": b64encode(TIDES.encode()).decode()} for path in ("a.md", "b.docx", "../c.md")]
    await member.post("/v1/research/files", 400, files=files)

    good, bad = (await member.post("/v1/research/files", files=files[:2]))["files"]

    assert (good["change"], bad["reason"]) == ("added", "It is not Markdown, text, HTML or PDF.")
    other = await add_user("member")
    assert (await other.post("/v1/research/files/check", files=[{"path": "a.md"}]))["files"][0]["change"] == "missing"


async def test_a_private_folders_file_reaches_no_cloud_judge_and_no_open_memory(
    member, provider, workspace, config_file
):
    config_file.write_text(f'{config_file.read_text()}\n[grounding]\njudge = "far/big"\n')
    write(workspace, {"ruled/.terret/rules.toml": "local_only = true", "ruled/a.md": TIDES, "open.md": TIDES})
    write(workspace, {"report.md": f'The moon pulls the sea [1: "{TIDES}"].'})
    provider.script(judge(), judge())

    for source in "open.md", "ruled/a.md":
        assert (
            await grounding.check(str(workspace / "report.md"), [str(workspace / source)], "", False, False, True) == 0
        )
    await memory_import.import_file(workspace / "ruled/a.md", Place(None, True), False, False, True)

    assert [request["model"] for request in provider.requests] == ["big", "coder"]
    assert [each["local_only"] for each in (await member.get("/v1/memories"))["memories"]] == [True]
