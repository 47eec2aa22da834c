"""Named agents, and the tree of agents under a run."""

from pathlib import Path

from terret.cli.confirming import confirmed
from terret.cli.connection import connect, start_and_connect
from terret.cli.conversation import find_workspace
from terret.cli.listing import print_fields, print_json, print_list, print_table, remark
from terret.cli.mcp import place
from terret.cli.text import cost, dollars, explain, one_line, plain, shorten, well_formed
from terret.cli.text_files import read_text
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.declarations import MAX_REQUEST_BYTES
from terret.foundation.errors import TerretError
from terret.v1 import agents_pb2 as pb
from terret.v1.agent_parts_pb2 import AgentRecord, NamedAgent
from terret.v1.common_pb2 import Mode
from terret.v1.events_pb2 import RUN_STATUS_WAITING, RunStatus


async def add(paths: list[str], replace: bool) -> int:
    """Gives the exit status. One file's fault does not keep the others out."""
    failures = 0
    async with await start_and_connect() as client:
        for given in paths:
            if not (files := _files(given)):
                failures += 1
                remark(f"terret: {given} has no Markdown files.")
            for file in files:
                try:
                    text = read_text(file, MAX_REQUEST_BYTES)
                    request = pb.AddAgentRequest(text=text, file_name=well_formed(file.name), replace=replace)
                    agent = await client.call(request, NamedAgent)
                except (TerretError, OSError) as error:
                    failures += 1
                    remark(f"terret: {file} was not added. {explain(error)}")
                    continue
                print(f"Added {agent.name}.")
                for warning in agent.warnings:
                    remark(f"  {warning}")
    return 1 if failures else 0


def _files(given: str) -> list[Path]:
    path = Path(given).expanduser()
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*.[mM][dD]") if not file.is_dir())
    return sorted(file for file in found if file.stem.lower() != "readme" and not file.name.startswith("."))


async def _listed(client: Client, workspace_id: str) -> pb.ListAgentsResponse:
    whole = pb.ListAgentsResponse()
    async for page in client.pages(pb.ListAgentsRequest(workspace_id=workspace_id)):
        del whole.problems[:]
        whole.MergeFrom(page)
    return whole


def _record(record: AgentRecord) -> str:
    tried = record.successes + record.failures
    return f"{record.successes} of {tried} ({record.low:.0%} to {record.high:.0%})" if tried else "untried"


def _checks(record: AgentRecord) -> str:
    checks = record.checks_passed + record.checks_failed
    return f"{record.checks_passed} of {checks}" if checks else ""


def _model(agent: NamedAgent) -> str:
    return f"{agent.untrusted_model} (not trusted)" if agent.untrusted_model else agent.model or "routed"


async def list_agents(workspace: str | None, as_json: bool) -> None:
    async with connect() as client:
        listed = await _listed(client, await place(client, workspace))
    header = ["AGENT", "FROM", "MODEL", "SUCCEEDED (95% INTERVAL)", "CHECKS PASSED", "DESCRIPTION"]
    rows = [
        [
            *(agent.name, "workspace" if agent.source else "yours", _model(agent)),
            *(_record(agent.record), _checks(agent.record), shorten(agent.description, 50)),
        ]
        for agent in listed.agents
    ]
    print_list(listed.agents, header, rows, "No named agents. `terret agents add FILE` adds one.", "", as_json)
    for problem in listed.problems:
        remark(problem)


async def show(name: str, workspace: str | None, as_json: bool) -> None:
    async with connect() as client:
        agent = await client.call(
            pb.GetAgentRequest(name=name, workspace_id=await place(client, workspace)), NamedAgent
        )
    if as_json:
        print_json(agent)
        return
    print_fields(
        {
            "Agent": agent.name,
            "File": agent.source,
            "Description": agent.description,
            "Tools": ", ".join(agent.tools) or "all of its starter's",
            "Except": ", ".join(agent.disallowed_tools),
            "Model": _model(agent),
            "Mode": enum_name(Mode, agent.mode),
            "Succeeded": _record(agent.record),
            "Checks passed": _checks(agent.record),
            "Warnings": list(agent.warnings),
        }
    )
    print(f"\n{plain(agent.instructions)}")


async def remove(name: str) -> None:
    async with connect() as client:
        await client.call(pb.RemoveAgentRequest(name=name), pb.RemoveAgentResponse)
    print(f"Removed {one_line(name)}.")


async def trust(workspace: str | None, revoke: bool, yes: bool) -> int:
    async with connect() as client:
        workspace_id = (await find_workspace(client, workspace)).workspace_id
        listed = await _listed(client, workspace_id)
        if not revoke:
            if not (rows := [[a.name, a.untrusted_model, a.source] for a in listed.agents if a.untrusted_model]):
                remark("No agent of this workspace waits to be trusted.")
                return 0
            print_table(["AGENT", "MODEL", "FILE"], rows)
            if not (yes or await confirmed("Let these agents use these models?", "Sending work to a model")):
                return 1
        request = pb.TrustAgentModelsRequest(workspace_id=workspace_id, digest=listed.models_digest, revoke=revoke)
        await client.call(request, pb.TrustAgentModelsResponse)
    print("The router chooses their models." if revoke else "Trusted, until one of these preferences changes.")
    return 0


async def show_tree(top: str, as_json: bool) -> None:
    request = pb.GetAgentTreeRequest(run_id=top) if top.startswith("run_") else pb.GetAgentTreeRequest(task_id=top)
    async with connect() as client:
        nodes = [node async for page in client.pages(request) for node in page.nodes]
    rows = [
        [
            "· " * node.depth + (node.label or shorten(one_line(node.prompt), 30)),
            *(node.run_id, enum_name(RunStatus, node.status), node.agent, node.model),
            *(cost(node), dollars(node.own_cost_usd), _remark(node)),
        ]
        for node in nodes
    ]
    header = ["AGENT", "RUN", "STATUS", "NAMED", "MODEL", "COST", "OWN COST", ""]
    print_list(nodes, header, rows, "No agent has worked on this task yet.", "", as_json)


def _remark(node: pb.AgentNode) -> str:
    if node.status == RUN_STATUS_WAITING:
        return node.waiting_for or "Waiting for a person"
    return shorten(node.error, 80)
