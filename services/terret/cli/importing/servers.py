"""The MCP servers in Claude Code's .claude.json. Nothing of an entry is shown but its program or its host."""

import json
import os
import re
from functools import partial
from typing import Any

from terret.cli.importing.items import Item
from terret.cli.mcp import all_servers, variables_given
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.foundation.mcp_variables import VARIABLE, variables_in
from terret.v1.mcp_client_pb2 import AddMcpServersRequest, McpServersAdded

# Terret's own fields, such as trustAnnotations, would grant what the entry did not have.
_CARRIED = ("type", "command", "args", "env", "cwd", "url", "headers", "timeout", "disabled")
_FOR_ONE_PROJECT = "It is for one project, and a server of yours is for all. Put it in that project's .mcp.json."


async def plan(client: Client, config: dict[str, Any]) -> list[Item]:
    yours = {server.name for server in (await all_servers(client, "")).servers}
    items = []
    for name, entry in _object(config.get("mcpServers")).items():
        try:
            if name in yours:
                items.append(Item("mcp_server", name, "present", "you have one of this name, which is kept"))
            else:
                items.append(_item(client, name, _object(entry)))
        except TerretError as error:
            items.append(Item("mcp_server", name, "skipped", error.message))
    for folder, project in _object(config.get("projects")).items():
        names = _object(_object(project).get("mcpServers"))
        items += [Item("mcp_server", f"{name} ({folder})", "skipped", _FOR_ONE_PROJECT) for name in names]
    return items


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _item(client: Client, name: str, entry: dict[str, Any]) -> Item:
    if (kind := entry.get("type", "stdio")) not in ("stdio", "http", "streamable-http"):
        raise TerretError(Kind.INVALID, f"Its type is {str(kind)[:20]!r}. Terret speaks stdio and Streamable HTTP.")
    if entry.get("oauth") or entry.get("headersHelper"):
        raise TerretError(Kind.INVALID, "It signs in by OAuth or a helper. Add it with a token: `terret mcp add -H`.")
    command, url = entry.get("command"), entry.get("url")
    if not isinstance(command or url, str):
        raise TerretError(Kind.INVALID, "It has neither a `command` nor a `url`.")
    text = json.dumps({"mcpServers": {name: {key: entry[key] for key in _CARRIED if key in entry}}})
    wanted = variables_in(text)
    needed = {found[1] for found in VARIABLE.finditer(text) if found[2] is None}
    if unset := [each for each in wanted if each in needed and each not in os.environ]:
        raise TerretError(Kind.INVALID, f"It needs {', '.join(unset)}. Set that in this shell, and import again.")
    variables = variables_given([each for each in wanted if each in os.environ])
    if command:
        note = f"runs {os.path.basename(str(command).strip().partition(' ')[0])}, outside the sandbox"
    else:
        note = "at " + re.split(r"[/?#]", re.sub(r"^(\w+://)?([^/]*@)?", "", str(url)))[0]
    note += f"; takes {', '.join(variables)} from this shell" * bool(variables)
    return Item("mcp_server", name, "new", note, partial(_store, client, text, variables))


async def _store(client: Client, text: str, variables: dict[str, str]) -> None:
    for skipped in (await client.call(AddMcpServersRequest(text=text, variables=variables), McpServersAdded)).skipped:
        raise TerretError(Kind.INVALID, skipped.problem)
