"""What reaches the model besides the user's words: instruction files, the environment and attachments."""

import pytest

from tests.support.provider import call


def system(provider, request=-1):
    return provider.requests[request]["messages"][0]["content"]


def said(provider, request=-1):
    return "\n".join(m["content"] for m in provider.requests[request]["messages"] if m["role"] == "user")


@pytest.fixture
def own_instructions(stack):
    file = stack.home / "AGENTS.md"
    file.write_text("Answer in Welsh.")
    yield
    file.unlink()


async def test_the_owners_instructions_reach_no_other_user(add_user, provider, workspace, own_instructions):
    provider.script("Yes.")
    await (await add_user("admin")).run(workspace)
    assert "Welsh" not in system(provider) + said(provider)


async def test_the_system_prompt_holds_instructions_and_the_environment(user, provider, workspace, own_instructions):
    (workspace / "AGENTS.md").write_text("Indent with tabs.")
    (workspace / "CLAUDE.md").write_text("Indent with spaces.")
    provider.script("Iawn.")

    await user.run(workspace)

    prompt = system(provider)
    assert (
        prompt.index("Answer in Welsh.") < prompt.index("Indent with tabs.") < prompt.index(f"Workspace: {workspace}")
    )
    assert "Indent with spaces." not in prompt


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("CLAUDE.md", b"Be brief.\nBe kind.\n"),
        ("agents.md", b"\xef\xbb\xbfBe brief.\r\nBe kind.\r\n\r\n"),
        ("AGENTS.md", "Be brief.\r\nBe kind.".encode("utf-16")),
    ],
)
async def test_instructions_are_read_however_they_were_saved(user, provider, workspace, name, content):
    (workspace / name).write_bytes(content)
    provider.script("Ok.")

    await user.run(workspace)

    assert ">\nBe brief.\nBe kind.\n<" in system(provider)


async def test_nested_instructions_are_appended_once_when_the_agent_works_there(user, provider, workspace):
    for folder in "api", "api/db", "web":
        (workspace / folder).mkdir()
        (workspace / folder / "AGENTS.md").write_text(f"Rule of {folder}.")
    (workspace / "api/db/schema.sql").write_text("-- empty")
    read = {"path": "api/db/schema.sql"}
    provider.script([call("read_file", **read), call("list_files")], "Read.", call("read_file", **read), "Again.")

    events = await user.run(workspace)
    await user.run(workspace, session_id=events[0]["session_id"])

    assert "Rule of" not in str(provider.requests[0])
    assert [m["role"] for m in provider.requests[1]["messages"][2:]] == ["assistant", "tool", "tool", "user"]
    assert [line for line in said(provider).splitlines() if "Rule" in line] == ["Rule of api.", "Rule of api/db."]
    assert system(provider) == system(provider, 0)


async def test_a_file_that_a_rule_denies_is_neither_instructions_nor_attached(user, provider, workspace):
    (workspace / "api").mkdir()
    (workspace / "salaries.txt").write_text("Eleven florins.")
    (workspace / "api/AGENTS.md").symlink_to("../salaries.txt")
    (workspace / "api/main.py").write_text("pass")
    workspace_id = (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    await user.post("/v1/rules", verdict="deny", path="salaries.txt", workspace_id=workspace_id)
    provider.script(call("read_file", path="api/main.py"), "Done.")

    events = await user.run(workspace, "Look at @salaries.txt")

    assert events.results == ["ok"]
    assert "florins" not in str(provider.requests)
    told = [event["text"].partition(". ")[0] for event in events.of("notice")]
    assert told == ["@salaries.txt was not attached", "api/AGENTS.md was not used"]


async def test_edited_instructions_are_appended_and_leave_the_prefix_alone(user, provider, workspace):
    (workspace / "AGENTS.md").write_text("Old rule.")
    provider.script("One.", "Two.", "Three.")
    session_id = (await user.run(workspace))[0]["session_id"]
    (workspace / "AGENTS.md").write_text("New rule.")

    await user.run(workspace, session_id=session_id)
    await user.run(workspace, session_id=session_id)

    assert system(provider) == system(provider, 0)
    assert said(provider).count("New rule.") == 1


async def test_instructions_cannot_be_a_way_to_an_outside_or_secret_file(user, provider, workspace, tmp_path):
    (tmp_path / "outside").write_text("PRIVATE-1")
    (workspace / ".env").write_text("KEY=PRIVATE-2")
    (workspace / "AGENTS.md").symlink_to(tmp_path / "outside")
    (workspace / "CLAUDE.md").symlink_to(".env")
    provider.script("Ok.")

    events = await user.run(workspace)

    assert "PRIVATE" not in str(provider.requests)
    assert [notice["text"].split()[0] for notice in events.of("notice")] == ["AGENTS.md", "CLAUDE.md"]


async def test_at_path_attaches_files(user, provider, workspace):
    for name in "a.txt", "b c.txt", "example.com", "piped.txt":
        (workspace / name).write_text(f"inside {name}")
    provider.script("Ok.")
    prompt = 'Compare @a.txt, (@"b c.txt") and @gone.txt for me@example.com, using @property.'

    events = await user.run(workspace, prompt, input="from a pipe: @piped.txt")

    assert said(provider).startswith(prompt)
    assert [line for line in said(provider).splitlines() if "inside" in line] == ["inside a.txt", "inside b c.txt"]
    assert "from a pipe" in said(provider)
    assert events.one("notice")["text"].startswith("@gone.txt was not attached")


async def test_secret_and_outside_files_are_not_attached(user, provider, workspace, tmp_path):
    (tmp_path / "outside.txt").write_text("PRIVATE-1")
    (workspace / ".env").write_text("KEY=PRIVATE-2")
    provider.script("Ok.")

    events = await user.run(workspace, "See @.env and @../outside.txt")

    assert "PRIVATE" not in str(provider.requests)
    assert len(events.of("notice")) == 2


async def test_a_long_attachment_says_that_it_was_cut(user, provider, workspace):
    (workspace / "long.txt").write_text("word\n" * 10_000)
    provider.script("Ok.")

    await user.run(workspace, "Read @long.txt", model="lab/narrow")

    assert "[Truncated at 6,000 of 50,000 bytes, in line 1201." in said(provider)
