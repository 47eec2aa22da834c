"""A stand-in model that, like a real provider, refuses a request that overflows or has unpaired calls."""

import json
import math

from tests.support.provider import Raw, Reply


def unpaired(messages):
    """Says what is wrong with the calls and results in an openai-chat history, or gives ""."""
    owed = []
    for message in messages:
        if message["role"] == "tool":
            if not owed or owed.pop(0) != message["tool_call_id"]:
                return f"result {message['tool_call_id']} has no call"
        elif owed:
            break
        else:
            owed = [call["id"] for call in message.get("tool_calls") or []]
    return f"call {owed[0]} has no result" if owed else ""


class Strict:
    """`act` answers the requests that have tools, and `summarise` those that have none."""

    def __init__(self, window, act, summarise=lambda _: "Work goes on.", characters_a_token=3.5):
        self.window, self.act, self.summarise, self.characters_a_token = window, act, summarise, characters_a_token
        self.rejected, self.steps, self.summaries = [], [], []

    def __call__(self, body):
        tokens = math.ceil(len(json.dumps([body["messages"], body.get("tools")])) / self.characters_a_token)
        too_long = f"This model's maximum context length is {self.window} tokens, but you sent {tokens}."
        if fault := too_long if tokens > self.window else unpaired(body["messages"]):
            self.rejected.append(fault)
            error = {"message": fault, "code": "context_length_exceeded" if fault == too_long else "invalid"}
            return Raw([json.dumps({"error": error}).encode()], 400, {"Content-Type": "application/json"})
        seen, answer = (self.steps, self.act) if body.get("tools") else (self.summaries, self.summarise)
        seen.append(body)
        step = answer(len(seen))
        if isinstance(step, Raw):
            return step
        reply = Reply(step) if isinstance(step, str) else Reply(calls=step if isinstance(step, list) else [step])
        reply.usage = (tokens, 20)
        return reply

    @property
    def last(self):
        """All the text of the latest step's request, but for its system prompt."""
        return "\n".join(message.get("content") or "" for message in self.steps[-1]["messages"][1:])
