import pytest

from terret.agent_runtime.agents.definition import parse
from terret.agent_runtime.agents.records import best
from terret.foundation.errors import TerretError
from terret.foundation.intervals import wilson
from terret.v1.agent_parts_pb2 import AgentRecord, NamedAgent


def with_head(head):
    return parse(f"---\ndescription: Helps.\n{head}\n---\nBody.\n", "agents/My Helper.md")


@pytest.mark.parametrize(
    "head",
    [
        "tools: Read, Bash(git diff:*)",
        "tools: [Read, 'Bash(git diff:*)']",
        "tools:\n  - Read\n  - Bash(git diff:*)",
        "Tools: Read Bash(git diff:*)  ",
        "allowed-tools: Read,Bash(git diff:*)",
    ],
)
def test_tools_are_read_however_they_are_listed(head):
    agent = with_head(head)
    assert (agent.name, agent.tools, agent.instructions) == ("my-helper", ["Read", "Bash(git diff:*)"], "Body.")


def test_an_empty_list_of_tools_is_not_all_of_them():
    assert with_head("tools: []").tools == ["todo"]
    assert not with_head("tools:").tools


def test_what_has_no_effect_is_named():
    agent = with_head("hooks: {}\ncolor: red\npermissionMode: acceptEdits\ndisallowedTools: Write")
    assert agent.warnings[0] == "These fields have no effect: hooks."
    assert (len(agent.warnings), agent.mode, agent.disallowed_tools) == (2, 0, ["Write"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Only a body.", "front matter"),
        ("---\nname: a\n---\n", "no description"),
        ("---\ndescription: a\n---\n", "no name"),
        ("---\nname: a\ndescription: a\ntools: {write: false}\n---\n", "list of names"),
        ("-" * 100_001, "at most"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_the_cause(text, cause):
    with pytest.raises(TerretError, match=cause):
        parse(text)


def test_one_lucky_try_does_not_outrank_a_long_record():
    def agent(successes, tries):
        low, high = wilson(successes, tries)
        return NamedAgent(name=f"{successes} of {tries}", record=AgentRecord(low=low, high=high))

    assert best([agent(1, 1), agent(18, 20), agent(2, 20)]).name == "18 of 20"
