"""Assembles streamed tool calls from servers that omit or repeat a fragment's index, id or name."""

import json
import re
from collections import defaultdict
from typing import Any

from terret.router.draft import Call
from terret.router.failures import Cause, Failure

MAX_CALLS = 256
_MARK = re.compile(r'\\.?|["{}]', re.DOTALL)


def arguments_text(arguments: object) -> str:
    """Some servers send the object itself."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def start_call(calls: list[Call]) -> Call:
    if len(calls) >= MAX_CALLS:
        raise Failure(Cause.TOO_LARGE, f"its reply has over {MAX_CALLS} tool calls")
    calls.append(Call())
    return calls[-1]


class _Braces:
    """Whether growing JSON has closed. To parse it at each fragment would take the square of their number."""

    def __init__(self) -> None:
        self.unread: list[str] = []
        self._depth = 0
        self._in_string = False

    def closed(self) -> bool:
        text, self.unread = "".join(self.unread), []
        for mark in _MARK.findall(text):
            if mark == "\\":
                self.unread.append(mark)
            elif mark == '"':
                self._in_string = not self._in_string
            elif not self._in_string:
                self._depth += (mark == "{") - (mark == "}")
        return self._depth == 0


class Fragments:
    def __init__(self, calls: list[Call]) -> None:
        self._calls = calls
        self._by_index: dict[object, Call] = {}
        self._by_id: dict[str, Call] = {}
        self._braces: dict[int, _Braces] = defaultdict(_Braces)
        self._latest: Call | None = None
        # A name came again with no arguments. Only what follows can tell an echo from a second call.
        self._named_again: Call | None = None

    def add(self, fragment: dict[str, Any]) -> None:
        function = fragment.get("function") or {}
        index, call_id, name = fragment.get("index"), str(fragment.get("id") or ""), str(function.get("name") or "")
        arguments = arguments_text(function.get("arguments"))

        call = self._candidate(index, call_id, name)
        if call and call_id and (call_id, name) == (call.id, call.name) and _repeats(call, arguments):
            arguments = ""
        elif call and name and call.id and not call_id and not call.arguments.size and name != call.name:
            # A server that gives ids gives one to each call, so this is the rest of the name.
            call.name += name
        elif call is None or self._starts_another(call, call_id, name, arguments):
            earlier, call = call, start_call(self._calls)
            call.name = name or (earlier.name if earlier else "")
        elif name and not arguments:
            self._named_again = call

        call.id, call.name = call.id or call_id, call.name or name
        if arguments:
            call.arguments.add(arguments)
            self._braces[id(call)].unread.append(arguments)
            self._named_again = None
        if extra := fragment.get("extra_content"):
            call.provider_data["extra_content"] = extra
        self._latest = self._by_index[index] = self._by_id[call.id] = call

    def _candidate(self, index: object, call_id: str, name: str) -> Call | None:
        """The call that the fragment would continue."""
        known = self._by_id.get(call_id) if call_id else None
        if index is None:
            return known or self._latest
        at_index = self._by_index.get(index)
        if at_index is None:
            # Some number each fragment, or only the later ones.
            unfinished = self._latest if self._latest and not call_id and not self._is_whole(self._latest) else None
            return None if name else known or unfinished
        return known if known and at_index.id != call_id else at_index

    def _starts_another(self, call: Call, call_id: str, name: str, arguments: str) -> bool:
        if not call.name or not (name or self._named_again is call):
            return False
        if name and name != call.name:
            return True
        opens = arguments.lstrip().startswith("{")
        if call_id and call.id and call_id != call.id:
            # A few servers make up a new id for each fragment.
            return opens or not arguments or self._is_whole(call)
        return opens and self._is_whole(call)

    def _is_whole(self, call: Call) -> bool:
        return self._braces[id(call)].closed() and _is_object(call)


def _repeats(call: Call, arguments: str) -> bool:
    """Some servers send a finished call once more."""
    return call.arguments.size == len(arguments) > 0 and call.arguments.raw() == arguments and _is_object(call)


def _is_object(call: Call) -> bool:
    try:
        return isinstance(json.loads(call.arguments.raw()), dict)
    except ValueError:
        return False
