"""The RPCs about what reaches a person, and when."""

from dataclasses import dataclass

from terret.approval.attention import needs, reading
from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import Pool, page_size
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import attention_pb2 as pb


@dataclass(frozen=True)
class AttentionHandlers:
    pool: Pool
    bus: Bus
    expiry_seconds: float

    def table(self) -> Handlers:
        return {
            pb.ListAttentionRequest: self.list_attention,
            pb.ListInterruptionsRequest: self.list_interruptions,
            pb.RaiseNeedRequest: self.raise_need,
        }

    async def list_attention(self, request: pb.ListAttentionRequest, caller: Caller) -> pb.ListAttentionResponse:
        size = page_size(request.limit)
        found = await reading.log_page(self.pool, caller.owner, request.waiting, request.cursor, size + 1)
        return pb.ListAttentionResponse(
            needs=found[:size],
            next_cursor=cursor_after(found, size, lambda last: last.need_id),
            interruptions=await self.pool.fetchval(needs.IN_LAST_HOUR, caller.owner, False),
            hourly_budget=live_settings.current().attention.hourly_budget,
        )

    async def list_interruptions(
        self, request: pb.ListInterruptionsRequest, caller: Caller
    ) -> pb.ListInterruptionsResponse:
        size = page_size(request.limit)
        rows = await reading.interruptions(self.pool, caller, request.waiting, request.cursor, size + 1)
        return pb.ListInterruptionsResponse(
            interruptions=await reading.with_needs(self.pool, rows[:size], caller.owner),
            next_cursor=cursor_after(rows, size, lambda last: last["id"]),
        )

    async def raise_need(self, request: pb.RaiseNeedRequest, caller: Caller) -> pb.RaiseNeedResponse:
        need = pb.Need(
            kind=request.kind,
            text=request.text,
            options=request.options,
            run_id=request.run_id,
            call_id=request.call_id,
            local_only=request.local_only,
        )
        subject = request.subject_id, request.round
        async with self.pool.acquire() as connection, connection.transaction():
            await needs.lock(connection, caller.owner)
            news = await needs.admit(
                connection, caller.owner, need, request.asker, subject, request.session_id, self.expiry_seconds
            )
        if news:
            await news.tell(self.bus)
        return pb.RaiseNeedResponse()
