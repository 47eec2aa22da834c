"""What tools may ask of the research service in one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from google.protobuf.message import Message

from terret.agent_runtime.advisers import PATIENCE_SECONDS, M, ask
from terret.agent_runtime.turn import Turn
from terret.v1.events_pb2 import Event, SourcesGiven
from terret.v1.research_parts_pb2 import Passage, Source


@dataclass(frozen=True)
class ResearchAccess:
    turn: Turn

    @property
    def run_id(self) -> str:
        return self.turn.lease.run_id

    @property
    def session_id(self) -> str:
        return self.turn.lease.session_id

    @property
    def workspace_id(self) -> str:
        return self.turn.lease.workspace_id

    @property
    def local_only(self) -> bool:
        return self.turn.lease.local_only

    @property
    def sources(self) -> Mapping[int, Source]:
        return self.turn.view.sources

    async def call(self, request: Message, response: type[M], seconds: float = PATIENCE_SECONDS) -> M:
        return await ask(self.turn, request, response, seconds=seconds, needed=True)

    async def screen(self, text: str) -> None:
        await self.turn.writer.screen(("A query or an address", text))

    async def number(self, passages: Sequence[Passage]) -> dict[str, int]:
        turn = self.turn
        # Searches run side by side, and two must not take one number.
        async with turn.numbering:
            numbers = {source.text_id: number for number, source in turn.view.sources.items()}
            given = SourcesGiven()
            for passage in passages:
                if passage.text_id not in numbers:
                    numbers[passage.text_id] = len(numbers) + 1
                    source = given.sources.add(
                        number=len(numbers),
                        document_id=passage.document_id,
                        text_id=passage.text_id,
                        source_id=passage.source_id,
                        work=passage.work,
                    )
                    # It is in the stored text.
                    source.work.ClearField("abstract")
            if given.sources:
                await turn.writer.append(Event(sources_given=given))
        return numbers
