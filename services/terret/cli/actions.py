"""`terret actions` and `terret call`, which reach every public RPC through the action manifest."""

import sys
from contextlib import aclosing
from difflib import get_close_matches

from terret.cli.action_flags import as_command, parser_for, read_flags
from terret.cli.listing import print_json, print_table, remark
from terret.foundation import codec
from terret.foundation.api import PUBLIC_RPCS, Rpc
from terret.foundation.errors import Kind, TerretError
from terret.foundation.manifest import Json, describe, manifest
from terret.v1.events_pb2 import WatchRunRequest

_BY_NAME = {rpc.name.lower(): rpc for rpc in PUBLIC_RPCS}


def show(words: list[str], as_json: bool) -> None:
    if rpc := _BY_NAME.get(_simple(" ".join(words))):
        return print_json(describe(rpc)) if as_json else _print_help(describe(rpc))
    found = [action for action in manifest() if all(word.lower() in _searched(action) for word in words)]
    if as_json:
        return print_json(found)
    if not found:
        raise _unknown(" ".join(words))
    columns = "name", "effect", "role", "title"
    print_table(["ACTION", "EFFECT", "ROLE", "DOES"], ([action[key] for key in columns] for action in found))
    return remark("`terret actions ACTION` describes one, and `terret call ACTION` calls it.")


async def call_action(name: str, words: list[str], yes: bool) -> int:
    if not (rpc := _BY_NAME.get(_simple(name))):
        raise _unknown(name)
    action = describe(rpc)
    if words in (["--help"], ["-h"]):
        _print_help(action)
        return 0
    fields, agreed = read_flags(action, words)
    return await _send(rpc, action, fields, yes or agreed)


async def _send(rpc: Rpc, action: Json, fields: Json, yes: bool) -> int:
    from terret.cli.confirming import confirmed
    from terret.cli.connection import connect

    request = codec.decode(rpc.request, fields)
    async with connect() as client:
        question = f"{action['summary']} It cannot be taken back. Go on?"
        if action["effect"] == "destroys" and not (yes or await confirmed(question, rpc.name)):
            remark("Nothing was done.")
            return 1
        if not rpc.streams:
            print_json(await client.call(request, rpc.response), indent=sys.stdout.isatty())
            return 0
        # After a reconnection, only `watch` goes on from the last event.
        stream = (
            client.watch(request.run_id, request.after_seq)
            if isinstance(request, WatchRunRequest)
            else client.stream(request, rpc.response)
        )
        async with aclosing(stream) as events:
            async for event in events:
                print_json(event)
    return 0


def _print_help(action: Json) -> None:
    print(f"{action['title']}\n\n{parser_for(action).format_help()}")
    print(f"It {action['effect']}, needs the {action['role']} role, and is {action['http']}.\n\nexamples:")
    for example in action["examples"]:
        print(f"  {as_command(action, example)}")


def _simple(name: str) -> str:
    """RenameSession, rename-session and rename_session are one."""
    return name.lower().replace("-", "").replace("_", "")


def _searched(action: Json) -> str:
    return f"{action['name']} {action['title']} {action['summary']}".lower()


def _unknown(name: str) -> TerretError:
    near = " or ".join(_BY_NAME[each].name for each in get_close_matches(_simple(name), _BY_NAME, 2, 0.75))
    hint = f"Did you mean {near}?" if near else "`terret actions` lists them."
    return TerretError(Kind.NOT_FOUND, f'There is no action "{name}". {hint}')
