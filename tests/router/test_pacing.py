import asyncio

from terret.router import pacing


async def test_a_crowd_is_held_for_more_ticks_and_a_reply_that_ends_for_none(monkeypatch):
    # So long that no tick comes.
    monkeypatch.setattr(pacing, "_TICK_SECONDS", 1e9)
    monkeypatch.setattr(pacing, "_due", {})
    replies = [asyncio.create_task(asyncio.Event().wait()) for _ in range(225)]
    holds = [asyncio.create_task(pacing.hold(reply)) for reply in replies]
    await asyncio.sleep(0)
    assert {tick: len(waits) for tick, waits in pacing._due.items()} == dict.fromkeys(range(1, 6), 20) | {
        6: 75,
        7: 25,
        8: 25,
    }

    replies[-1].cancel()
    done, _ = await asyncio.wait(holds, return_when=asyncio.FIRST_COMPLETED)
    assert done == {holds[-1]}
    for reply in replies:
        reply.cancel()
    await asyncio.gather(*holds)
    assert not pacing._held
