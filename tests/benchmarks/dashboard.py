"""How soon a session of 5,000 events opens in Chromium, how smoothly it scrolls, and how much script that takes."""

import asyncio
import gzip
import itertools
import statistics
import tempfile
from pathlib import Path

from tests.benchmarks.measure import report
from tests.support.browser import browser, signed_in
from tests.support.provider import Provider, Reply, call
from tests.support.stack import Stack, lab_config
from tests.support.user import User

EVENTS = 5000
RUNS = EVENTS // 10
FILES = 40
REPLY = """The parser in `module_{0}.py` drops the **last** field of a row. Two things cause it:

- the loop stops one short;
- an empty field is taken for the end.

```python
for index in range(len(fields)):
    row.append(fields[index] or "")  # step {0}
```"""
# From the start of the navigation to the frame after the one in which the last turn is drawn.
OPENED = """window.opened = new Promise((done) => {
    const look = () => requestAnimationFrame(
        document.querySelector("[aria-label=Retry]") ? () => done(performance.now()) : look
    );
    look();
})"""
# Up to the first message at 100 pixels a frame, with older pages arriving on the way.
SCROLL = """async (list) => {
    const frames = [];
    let last = await new Promise(requestAnimationFrame);
    while (list.scrollTop > 0 || list.textContent.includes("Show earlier messages")) {
        list.scrollTop -= 100;
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - last);
        last = now;
    }
    return frames;
}"""


def main():
    with tempfile.TemporaryDirectory() as scratch, Provider() as provider:
        folder = Path(scratch, "project")
        folder.mkdir()
        for number in range(FILES):
            (folder / f"module_{number}.py").write_text(f"value = {number}\n" * 10)
        with Stack(Path(scratch, "home"), lab_config(provider) + "[agent]\nmax_steps = 1000\n") as stack:
            asyncio.run(measure(stack, provider, folder))


async def measure(stack, provider, folder):
    numbers = itertools.count()

    def step(text, calls):
        return Reply(text, [call("read_file", path=f"module_{next(numbers) % FILES}.py") for _ in range(calls)])

    async def session(turns, script):
        fields, stored = {"model": "lab/vast"}, 0
        for turn in range(turns):
            provider.script(*script(turn))
            events = await user.run(folder, f"Mend the parser, part {turn}.", **fields)
            assert events.status == "completed"
            fields["session_id"], stored = events[0]["session_id"], stored + events[-1]["seq"]
        assert stored >= EVENTS
        return fields["session_id"]

    async with User(stack.url, stack.token) as user:
        sessions = {
            "one run": await session(
                1, lambda _: [*(step(REPLY.format(n), 4) for n in range(EVENTS // 9 + 1)), "Done."]
            ),
            f"{RUNS} runs": await session(RUNS, lambda turn: [step("I will look.", 3), REPLY.format(turn)]),
        }
        async with browser() as chromium:
            for name, session_id in sessions.items():
                async with signed_in(chromium, stack.url, user, "/overview") as page:
                    await look_at(page, name, f"/chat/{session_id}")


async def look_at(page, name, path):
    await page.add_init_script(OPENED)
    tools = await page.context.new_cdp_session(page)
    await tools.send("Network.enable")
    await tools.send("Network.setCacheDisabled", {"cacheDisabled": True})
    opened = []
    for _ in range(7):
        await page.goto(path)
        opened.append(await page.evaluate("window.opened"))
        # The grammars that colour code come last.
        await page.locator("pre span").first.wait_for()
    report(f"opening {EVENTS:,} events in {name}, with an empty cache", opened, "ms", "1,000 ms")
    loaded = await page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    scripts = [await page.request.get(url) for url in set(loaded) if url.endswith(".js")]
    size = sum([len(gzip.compress(await script.body())) for script in scripts])
    report("all the script that it loads, gzipped", [size / 1000], "KB", "300 KB")
    frames = await page.get_by_role("region", name="Conversation").evaluate(SCROLL)
    cuts = statistics.quantiles(frames, n=100)
    print(
        f"scrolling through all of it, {len(frames):,} frames: median {cuts[49]:.1f} ms, "
        f"95th percentile {cuts[94]:.1f} ms, longest {max(frames):.1f} ms; a frame at 60 Hz is 16.7 ms"
    )
