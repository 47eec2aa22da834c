"""Reads the stream of OpenAI's Responses. Some servers skip an item's deltas, or all but the last event."""

from dataclasses import dataclass

from terret.router.dialects.base import read_openai_usage
from terret.router.dialects.fragments import arguments_text, start_call
from terret.router.dialects.layout import Part, add_text
from terret.router.draft import Call, Draft, Pieces
from terret.router.failures import Cause, Failure, from_error
from terret.router.framing import parse_json
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH


@dataclass
class _Item:
    place: Part
    call: Call | None = None
    reasoned: bool = False
    done: bool = False


class EventReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._items: dict[tuple[object, str], _Item] = {}

    def read(self, name: bytes, data: bytes) -> None:
        draft = self._draft
        if name == b"error" and not data.lstrip().startswith(b"{"):
            raise from_error(data.decode(errors="replace"))
        if data == b"[DONE]":
            draft.closed = True
            return
        event = parse_json(data)
        index = event.get("output_index", 0)
        match (event.get("type") or name.decode()).removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                add_text(draft, self._item(index, "message").place, event["delta"])
            case "function_call_arguments.delta":
                self._call(index).arguments.add(event["delta"])
            case "function_call_arguments.done":
                self._call(index, event | {"call_id": None})
            case "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta":
                self._item(index, "reasoning").reasoned = True
                draft.reasoning.add(event["delta"])
            case "reasoning_summary_part.added" if draft.reasoning.size:
                draft.reasoning.add("\n\n")
            case "output_item.added":
                self._item(index, event["item"]["type"])
                if event["item"]["type"] == "function_call":
                    self._call(index, event["item"] | {"arguments": None})
            case "output_item.done":
                self._finish(index, event["item"])
            case "completed" | "incomplete" | "failed" | "cancelled" | "done" as status:
                self._end({"status": status} | event["response"])
            case _ if event.get("object") == "response":
                # The server ignored `stream`.
                self._end(event)
            case kind if kind == "error" or event.get("error"):
                raise from_error(event)

    def _item(self, index: object, kind: str) -> _Item:
        """Ollama gives items of different kinds the same index."""
        if not (item := self._items.get((index, kind))):
            item = self._items[index, kind] = _Item({"text": 0} if kind == "message" else {})
            self._draft.layout.append(item.place)
        return item

    def _call(self, index: object, fields: Part | None = None) -> Call:
        item, fields = self._item(index, "function_call"), fields or {}
        call_id = str(fields.get("call_id") or "")
        if item.call and item.done and call_id not in ("", item.call.id):
            del self._items[index, "function_call"]
            item = self._item(index, "function_call")
        if not item.call:
            item.place["call"] = len(self._draft.calls)
            item.call = start_call(self._draft.calls)
        item.call.id, item.call.name = call_id or item.call.id, str(fields.get("name") or item.call.name)
        if (whole := arguments_text(fields.get("arguments"))) and whole != item.call.arguments.raw():
            item.call.arguments = Pieces()
            item.call.arguments.add(whole)
        return item.call

    def _finish(self, index: object, whole: Part) -> None:
        kind = whole["type"]
        if kind == "function_call":
            self._call(index, whole)
        item = self._item(index, kind)
        item.done = True
        if kind == "message" and not item.place["text"]:
            for part in whole.get("content") or ():
                add_text(self._draft, item.place, part.get("text") or part.get("refusal"))
        if kind in ("message", "function_call"):
            item.place["with"] = {key: whole[key] for key in ("id", "phase") if whole.get(key)}
            return
        if kind == "reasoning" and not item.reasoned:
            parts = whole.get("summary") or whole.get("content") or ()
            self._draft.reasoning.add("\n\n".join(part["text"] for part in parts))
        # Reasoning with nothing in it is only a reference to what the provider was told not to store.
        if kind != "reasoning" or whole.get("encrypted_content") or whole.get("content"):
            item.place["block"] = {key: value for key, value in whole.items() if value is not None}

    def _end(self, response: Part) -> None:
        draft = self._draft
        read_openai_usage(draft, response.get("usage") or {}, "input", "output")
        if response.get("error") or response.get("status") == "failed":
            raise from_error(response.get("error") or "it gave no reason")
        if response.get("status") in ("cancelled", "in_progress", "queued"):
            raise Failure(Cause.BROKEN, f"it ended with the status {response['status']!r}")
        # Where items have been finished one by one, this list may number them differently.
        if not any(item.done for item in self._items.values()):
            for index, whole in enumerate(response.get("output") or ()):
                if whole["type"] != "message" or not draft.text.size or (index, "message") in self._items:
                    self._finish(index, whole)
        if response.get("status") == "incomplete":
            filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
            draft.stop_reason = STOP_REASON_FILTERED if filtered else STOP_REASON_LENGTH
        draft.complete = draft.closed = True
