"""What the OpenAI format loses between requests: which model wrote a reply, and its signed reasoning.

It is kept in Redis for a while. Without it a conversation goes on as one that another model began.
"""

import hashlib
from dataclasses import dataclass
from typing import Self

from terret.router.hot import Hot
from terret.v1.choice_pb2 import Choice
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, ChatMessage, GenerateRequest, Recalled

_KEEP_SECONDS = 3600
_MAX_BYTES = 256 * 1024


@dataclass(frozen=True)
class Recall:
    hot: Hot
    # Covers the owner and the conversation so far, since a signature holds only for what came before it.
    digest: "hashlib._Hash"
    # By the index of an assistant message.
    known: dict[int, Recalled]
    last_choice: Choice | None

    @classmethod
    async def of(cls, hot: Hot, owner: str, call: GenerateRequest) -> Self:
        digest = hashlib.sha256(repr((owner, call.system, [tool.name for tool in call.tools])).encode())
        keys = {}
        for index, message in enumerate(call.messages):
            digest.update(_identity(message))
            if message.speaker == SPEAKER_ASSISTANT:
                keys[index] = _key(digest)
        stored = await hot.get(list(keys.values()))
        known = {index: Recalled.FromString(data) for index, data in zip(keys, stored, strict=True) if data}
        last = known.get(max(keys, default=-1))
        return cls(hot, digest, known, last.choice if last and not last.choice.named else None)

    def restore(self, call: GenerateRequest) -> None:
        """Gives the model that is now called its own reasoning back, and no other's."""
        for index, recalled in self.known.items():
            message = call.messages[index]
            own = recalled.message if recalled.choice.model == call.model else ChatMessage()
            message.reasoning, message.provider_data = own.reasoning, own.provider_data
            opaque = {made.call_id: made.provider_data for made in own.tool_calls}
            for made in message.tool_calls:
                made.provider_data = opaque.get(made.call_id, "")

    def keep(self, choice: Choice, reply: ChatMessage) -> None:
        recalled = Recalled(choice=choice)
        if reply.tool_calls:
            recalled.message.reasoning, recalled.message.provider_data = reply.reasoning, reply.provider_data
            for made in reply.tool_calls:
                recalled.message.tool_calls.add(call_id=made.call_id, provider_data=made.provider_data)
        elif choice.named:
            return
        if recalled.ByteSize() > _MAX_BYTES:
            recalled.ClearField("message")
        digest = self.digest.copy()
        digest.update(_identity(reply))
        self.hot.put(_key(digest), recalled.SerializeToString(), _KEEP_SECONDS)


def _identity(message: ChatMessage) -> bytes:
    """Leaves out what clients rewrite as they send a reply back: outer white space, and the spelling of arguments."""
    return repr((message.speaker, message.text.strip(), [made.call_id for made in message.tool_calls])).encode()


def _key(digest: "hashlib._Hash") -> str:
    return f"terret:router:reply:{digest.hexdigest()}"
