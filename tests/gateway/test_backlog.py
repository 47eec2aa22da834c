from terret.gateway.watch import MAX_ALL_BACKLOGS_BYTES, MAX_BACKLOG_BYTES, Backlog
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


async def test_many_slow_clients_share_one_bound_and_give_it_back():
    event, backlogs = Event(notice={"text": "x" * 100_000}), [Backlog() for _ in range(100)]
    for backlog in backlogs * 20:
        await backlog.add(event)
    # Each keeps its newest, whatever that takes.
    assert sum(len(each._events) - 1 for each in backlogs) * event.ByteSize() <= MAX_ALL_BACKLOGS_BYTES

    for backlog in backlogs:
        backlog.close()
    for _ in range(20):
        await backlogs[0].add(event)
    assert len(backlogs[0]._events) == 20
    backlogs[0].close()
