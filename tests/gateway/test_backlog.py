from terret.gateway.watch import MAX_BACKLOG_BYTES, Backlog
from terret.v1.events_pb2 import Event


async def test_a_backlog_is_bounded_and_keeps_the_newest():
    backlog = Backlog()
    for seq in range(1000):
        await backlog.add(Event(seq=seq, notice={"text": "x" * 50_000}))

    kept = []
    while event := await backlog.take(0.01):
        kept.append(event)

    assert sum(event.ByteSize() for event in kept) <= MAX_BACKLOG_BYTES
    assert kept[-1].seq == 999
