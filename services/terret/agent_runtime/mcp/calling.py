"""Plans a model's call to a server's tool, or its search for one."""

import asyncio
import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from terret.agent_runtime.mcp import arguments as checking
from terret.agent_runtime.mcp import connections, offer, store
from terret.agent_runtime.mcp.config import LIST_FILE, Server
from terret.agent_runtime.mcp.sources import servers_at
from terret.agent_runtime.tools.base import Malformed, Outcome, Plan
from terret.agent_runtime.tools.mcp import CALL, SEARCH
from terret.agent_runtime.tools.wording import counted
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.workspace import watch
from terret.foundation.db import through_outages
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import ACCESS_COMMAND, ACCESS_READ, Intent, McpCall
from terret.v1.mcp_client_pb2 import McpTool


async def checked(tool: McpTool, text: str) -> dict[str, Any]:
    try:
        arguments = checking.parse(text)
    except TerretError as error:
        raise Malformed(error.kind, error.message) from None
    if problems := await watch.perform(checking.problems, tool.schema, arguments):
        raise Malformed(Kind.INVALID, f"Invalid arguments, so {tool.name} did not run. {'; '.join(problems)}.")
    return arguments


def intent_of(server: Server, tool: McpTool, arguments: dict[str, Any]) -> Intent:
    shown = json.dumps(arguments, ensure_ascii=False, indent=2)
    return Intent(
        tool="mcp",
        access=ACCESS_READ if server.trust_annotations and tool.read_only else ACCESS_COMMAND,
        summary=f"Call {tool.name} on the MCP server {server.name}",
        mcp=McpCall(server=server.name, tool=tool.name, arguments=shown, contained=server.contained),
    )


@dataclass(frozen=True)
class McpAccess:
    turn: Turn

    async def plan(self, alias: str, text: str) -> Plan:
        """Looks again each time, since the list, the trust in it and the session's label can change within a run."""
        turn = self.turn
        server, tool = await through_outages(lambda: self._find(alias))
        arguments = await checked(tool, text)

        async def run() -> Outcome:
            outcome = await connections.call(offer.site_of(turn), server, tool.name, arguments)
            return replace(outcome, blind=True)

        return Plan(intent_of(server, tool, arguments), run, basis=store.fingerprint(server))

    async def _find(self, alias: str) -> tuple[Server, McpTool]:
        site = offer.site_of(self.turn)
        servers, shown = await servers_at(site)
        usable = [server for server in servers if server.usable]
        known = await store.listings(site.pool, site.owner, usable)
        for server in usable:
            for tool in known[server.name].tools if server.name in known else ():
                if tool.alias != alias:
                    continue
                if site.workspace.local_only and not server.local:
                    raise TerretError(Kind.FORBIDDEN, f"This session is local-only, and {server.name} is not local.")
                return server, tool
        if news := [text for text in offer.about_list(shown, servers) if text not in self.turn.view.notices]:
            await self.turn.writer.append(*map(notice, news))
        if any(server.untrusted for server in servers):
            cause = f"If it is from {LIST_FILE}: that, or code that it runs, now waits for the user's trust."
        elif any(spec.name == CALL for spec in self.turn.view.epoch.tools):
            cause = f"Find its exact name with {SEARCH}."
        else:
            cause = "Its server may have been changed or removed."
        raise TerretError(Kind.NOT_FOUND, f"There is no MCP tool {alias[:80]!r} now. {cause}")

    async def search(self, query: str, limit: int) -> Outcome:
        found = await through_outages(lambda: offer.gather(offer.site_of(self.turn)))
        best = await asyncio.to_thread(_ranked, found.tools, query)
        blocks = [
            f"{tool.alias} ({tool.name}, of {server.name})\n{tool.description}\nArguments: {tool.schema}"
            for server, tool in best[:limit]
        ]
        remark = f"{len(best):,} of {len(found.tools):,} tools match, and the best {len(blocks)} are shown."
        advice = f"Use one with {CALL}." if best else "Try other words, or a server's name."
        return Outcome("\n\n".join([*blocks, f"[{remark} {advice}]", *found.notices]), counted(len(blocks), "tool"))


def _ranked(tools: Sequence[tuple[Server, McpTool]], query: str) -> list[tuple[Server, McpTool]]:
    """By BM25, after any tool that the query names exactly."""
    from terret.foundation.vectors.keywords import Field, of_document, of_query, spaced

    weights = []
    for server, tool in tools:
        name = Field(spaced(f"{server.name} {tool.name}"), 3, 4)
        vector = of_document(name, Field(tool.description[:4000], 1, 30), Field(spaced(tool.schema[:2000]), 0.3, 60))
        weights.append(dict(zip(vector.indices, vector.values, strict=True)))
    having, words = Counter(word for each in weights for word in each), of_query(spaced(query)).indices
    rarity = {word: math.log(1 + (len(tools) - having[word] + 0.5) / (having[word] + 0.5)) for word in words}
    scores = [
        math.inf if query.strip() in (tool.name, tool.alias) else sum(rarity[w] * each.get(w, 0) for w in words)
        for (_, tool), each in zip(tools, weights, strict=True)
    ]
    return [tools[at] for at in sorted(range(len(tools)), key=lambda at: -scores[at]) if scores[at]]
