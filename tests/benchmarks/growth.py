"""Requests at the usual size of the data and at ten times it, one kind of data at a time.

Beside each time stand the CPU time of the whole stack and the 8 KB pages that Postgres read, which a busy machine
changes far less. It fails if a request's pages double and pass 400 and `_READS_IT_ALL` does not say why. GROWTH chooses
parts, as in GROWTH="runs events".
"""

import asyncio
import itertools
import os
import random
import string
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import asyncpg

from terret.foundation.settings.serving import Servers
from terret.foundation.wiring import POSTGRES_URL
from terret.research.library.indexer import Indexer
from tests.benchmarks import copies
from tests.benchmarks.chores import Chores, answer
from tests.benchmarks.disclosure import made_up
from tests.benchmarks.library import RandomVectors
from tests.benchmarks.meter import Meter
from tests.benchmarks.readings import readings
from tests.support.library import file, open_library, until_embedded
from tests.support.provider import Provider
from tests.support.skills import add_skills
from tests.support.stack import Stack, lab_config
from tests.support.user import User, new_user

_PARTS = "models", "skills", "passages", "runs", "events"
_REAL_RUNS, _REAL_SKILLS, _REAL_PASSAGES = 50, 100, 1000
# Those that the real runs choose from.
_USED_SKILLS = 20
# Longer than the period of any sweep that is not hourly.
_ALONE_SECONDS = 16
_KEPT_SESSIONS = 64
# The meter leaves out a statement that names its view.
_BEHIND = """
SELECT /* pg_stat_statements */ EXISTS (SELECT FROM agent_runtime.unindexed_runs)
    OR (SELECT max(position) FROM router.call_facts) > (SELECT position FROM scientia_atlas.call_cursor)
    OR (SELECT max(position) FROM agent_runtime.facts) > ANY (
        TABLE router.fact_cursor UNION TABLE skill.use_cursor UNION TABLE skill.mining_cursor
        UNION TABLE research.fact_cursor UNION TABLE scientia_atlas.observed_run_cursor
    )
"""
_CONFIG = """
# Otherwise the oldest copies would be deleted while requests are timed.
[atlas]
observations_days = 365
[retention]
snapshots_days = 365
"""
_MODEL = '[[providers.models]]\nid = "m{0}"\ncontext = 200000\ntools = true\ninput_price = {0}\noutput_price = {0}\n'
# The requests whose work is on all of the data that grows.
_READS_IT_ALL = {
    "deleting a session that changed files": "it frees the snapshots that no other step in its workspace refers to",
    "the next turn, on a worker that is new to it": "the model's view is computed from the session's log",
    "the library's totals": "it counts the user's passages",
    "/v1/outcomes": "it counts the user's outcomes",
    "/v1/workspace-summaries": "it counts each workspace's sessions",
    "/v1/workspaces/{workspace_id}": "it counts the workspace's sessions",
    "/v1/sessions?search": "a word that no title holds is looked for in all of the user's titles",
}


class Growth:
    def __init__(self, stack, provider, pool, person, newcomer):
        self.stack, self.provider, self.pool, self.person, self.newcomer = stack, provider, pool, person, newcomer
        self.user, self.cost = person.user, Meter(stack, pool).cost
        self.unexplained = []
        self.chance = random.Random(0)
        self.words = ["".join(self.chance.choices(string.ascii_lowercase, k=7)) for _ in range(20_000)]
        self.weights = list(itertools.accumulate(1 / rank for rank in range(1, len(self.words) + 1)))

    def text(self, words):
        """By Zipf's law. No query comes twice, so no cache helps."""
        return " ".join(self.chance.choices(self.words, cum_weights=self.weights, k=words))

    async def compare(self, what, usual, grow, measure):
        costs, spent = [], [0, 0]
        for size in usual, usual * 10:
            began = time.monotonic()
            await grow(size)
            grown = time.monotonic()
            costs.append(await measure())
            spent = [spent[0] + grown - began, spent[1] + time.monotonic() - grown]
        print(f"\n{usual:,} and {usual * 10:,} {what} ({spent[0]:.0f} s to make, {spent[1]:.0f} s to measure)")
        print(f"  {'':<62}{'ms':>16}{'ms of CPU':>16}{'pages':>16}")
        for name, small in costs[0].items():
            large = costs[1][name]
            times = small.milliseconds, large.milliseconds, small.cpu_milliseconds, large.cpu_milliseconds
            print(f"  {name:<62}{''.join(f' {each:7.1f}' for each in times)} {small.pages:7,} {large.pages:7,}")
            if not large.outgrew(small):
                continue
            if why := _READS_IT_ALL.get(name):
                print(f"    grows, since {why}")
            else:
                print(f"    GROWS, most by: {' '.join(large.heaviest_query.split())[:300]}")
                self.unexplained.append(f"{name} ({what})")
        sys.stdout.flush()

    async def skills(self):
        await add_skills(self.user, *map(made_up, range(_USED_SKILLS, _REAL_SKILLS)))
        skills = copies.Copies(self.pool, copies.SKILLS)

        async def settle():
            while (await self.user.get("/v1/skill-index", wait="true"))["waiting_skills"]:
                pass

        async def search():
            found = await self.user.post("/v1/skills/search", query=f"merge the invoices of {self.text(2)}", limit=10)
            assert len(found["skills"]) == 10 and not found["problem"], found

        async def grow(size):
            await skills.multiply(size // _REAL_SKILLS)
            await settle()
            await self._caught_up("/v1/skills/search")

        async def measure():
            return {
                "a turn": await self.cost(self.person.talk),
                "a turn of someone who has none": await self.cost(self.newcomer.talk),
                "a search": await self.cost(search),
                "a page of the list": await self.cost(partial(self.user.get, "/v1/skills")),
                "one skill": await self.cost(partial(self.user.get, "/v1/skills/chore-00001")),
            }

        await settle()
        await skills.take_originals()
        await self.compare("skills", 1000, grow, measure)

    async def _caught_up(self, path):
        """A search gives up while the index is still taking in the copies."""
        while True:
            async with self.user.http.post(path, json={"query": "ready"}) as response:
                if response.status == 200 and not (await response.json())["problem"]:
                    return
                assert response.status in (200, 503, 504), await response.text()

    async def passages(self):
        async with open_library(self.stack) as library:
            library.indexer = Indexer(library.pool, None, RandomVectors(library.pool, Servers(), "passages", []), None)
            # So that the service does not make their vectors again.
            await library.pool.execute("INSERT INTO paused_owners VALUES ($1)", self.user.name)
            for number in range(_REAL_PASSAGES // 10):
                sections = (f"# Part {part}\n\n{self.text(100)}\n\n" for part in range(10))
                await library.add(self.user.name, file(f"{number}.md", "".join(sections)))
            await library.pool.execute("UPDATE passages SET embedder = $1", await library.embedder.name())
            await library.pool.execute("DELETE FROM paused_owners")
        passages = copies.Copies(self.pool, copies.PASSAGES)

        async def grow(size):
            await passages.multiply(size // _REAL_PASSAGES)
            await until_embedded(self.user)
            assert (await self.user.get("/v1/research/library"))["passages"] == size
            await self._caught_up("/v1/research/search")

        async def search(user, hits):
            found = await user.post("/v1/research/search", query=self.text(20), limit=10)
            assert len(found["hits"]) == hits and not found["problem"], found

        async def measure():
            return {
                "a turn": await self.cost(self.person.talk),
                "a search": await self.cost(partial(search, self.user, 10)),
                "a search by someone who has none": await self.cost(partial(search, self.newcomer.user, 0)),
                "a page of documents": await self.cost(partial(self.user.get, "/v1/research/documents", limit=10)),
                "the library's totals": await self.cost(partial(self.user.get, "/v1/research/library")),
            }

        await passages.take_originals()
        await self.compare("passages", 10_000, grow, measure)

    async def models(self):
        config = self.stack.home / "config.toml"
        original = config.read_text()
        listed = len((await self.user.get("/v1/catalog/models"))["models"])

        async def grow(size):
            provider = f'[[providers]]\nname = "many"\ndialect = "openai-chat"\nbase_url = "{self.provider.url}"\n'
            config.write_text(original + provider + "".join(map(_MODEL.format, range(size - listed))))
            while len((await self.user.get("/v1/catalog/models"))["models"]) != size:
                pass

        async def measure():
            return {
                "a turn that chooses its model": await self.cost(partial(self.person.talk, model="auto")),
                "a completion that chooses its model": await self.cost(partial(self.person.complete, "auto")),
                "a completion by a named model": await self.cost(self.person.complete),
                "the list of all models": await self.cost(partial(self.user.get, "/v1/catalog/models")),
            }

        await self.compare("models", 40, grow, measure)
        config.write_text(original)

    async def _real_runs(self):
        """One of each kind, and sessions of ten short turns. Gives the events of one run that edits."""
        person, count = self.person, "SELECT count(*) FROM agent_runtime.runs"
        for chore in person.approve, person.deny, person.use_skill, person.delegate, person.be_refused, person.edit:
            edited = await chore()
        for number in range(_REAL_RUNS - await self.pool.fetchval(count)):
            if number % 10 == 0:
                session_id = (await person.talk())[0]["session_id"]
            else:
                await person.read(number % 2, session_id=session_id)
        await self._consumed()
        return edited

    async def _consumed(self):
        # These two make their consumers catch up, which otherwise gather work for some seconds.
        await self.user.get("/v1/runs", search="invoices", limit=1)
        await self.user.get("/v1/atlas/observations", limit=1)
        while await self.pool.fetchval(_BEHIND):  # noqa: ASYNC110 - nothing tells of it
            await asyncio.sleep(0.1)

    async def runs(self, runs, edited):
        person, user = self.person, self.user

        async def grow(size):
            await runs.multiply(size // _REAL_RUNS)

        async def delete(events):
            await user.request("DELETE", f"/v1/sessions/{events[0]['session_id']}")

        async def with_consumers():
            await person.use_skill()
            await delete(await person.talk(model="auto"))
            await self._consumed()

        async def measure():
            costs = {
                "a turn": await self.cost(person.talk),
                "a turn that chooses its model": await self.cost(partial(person.talk, model="auto")),
                "a turn of five file and shell tools": await self.cost(person.edit, 3, 2),
                "a turn with an approval": await self.cost(person.approve, 3),
                "a turn with two child agents": await self.cost(person.delegate, 3, 2),
                "a completion": await self.cost(person.complete),
                "a page of runs": await self.cost(partial(user.get, "/v1/runs")),
                "a page of sessions": await self.cost(partial(user.get, "/v1/sessions")),
                "a search of runs": await self.cost(partial(user.get, "/v1/runs", search="invoices")),
                "deleting a session": await self.cost(delete, 3, before=person.talk),
                "deleting a session that changed files": await self.cost(delete, 3, 0, person.edit),
                "a rated turn and a deleted one, with all their consumers": await self.cost(with_consumers, 2, 1),
                "sweeps, when left alone": await self.cost(partial(asyncio.sleep, _ALONE_SECONDS), 1, 0),
            }
            for name, request in asked.items():
                costs[name] = await self.cost(request, 3)
            return costs

        asked = await readings(user, edited)
        theirs = await readings(self.newcomer.user, await self.newcomer.edit(), filters=False)
        asked |= {f"{name}, by a newcomer": request for name, request in theirs.items()}
        await self.compare("runs stored", 10_000, grow, measure)

    async def events(self):
        """Real turns of 50 steps. Each is compacted, so that the model is sent as much at either size."""
        person, user = self.person, self.user
        session_id = (await person.talk())[0]["session_id"]
        path = f"/v1/sessions/{session_id}"
        while await self.pool.fetchval("SELECT count(*) FROM agent_runtime.sessions") < 2 * _KEPT_SESSIONS:
            await person.talk()
        others = [each["session_id"] for each in (await user.get("/v1/sessions", limit=_KEPT_SESSIONS + 2))["sessions"]]
        count = "SELECT sum(last_seq) FROM agent_runtime.runs WHERE session_id = $1"

        async def grow(size):
            while (missing := size - await self.pool.fetchval(count, session_id)) > 0:
                await person.read(min(int(missing) // 3 + 1, 50), session_id=session_id)
                assert (await user.finish(await user.post(f"{path}/compact"))).status == "completed"

        async def forget():
            """The worker then has to read the session's log, as after a restart."""
            for other in set(others) - {session_id}:
                await user.get(f"/v1/sessions/{other}")

        async def open_it():
            await user.get(path)
            await user.get(f"{path}/log")

        async def measure():
            turn = partial(person.talk, session_id=session_id)
            return {
                "the next turn": await self.cost(turn),
                "the next turn, on a worker that is new to it": await self.cost(lambda _: turn(), 3, 0, forget),
                "a turn of ten steps": await self.cost(partial(person.read, 10, session_id=session_id), 3, 0),
                "opening it": await self.cost(open_it),
            }

        await self.compare("events in a session", 1000, grow, measure)

    async def measure(self, parts):
        """Gives the requests that grew for no stated reason."""
        await add_skills(self.user, *map(made_up, range(_USED_SKILLS)))
        edited = await self._real_runs()
        runs = copies.Copies(self.pool, copies.RUNS)
        await runs.take_originals()
        for part in parts:
            await (self.runs(runs, edited) if part == "runs" else getattr(self, part)())
        return self.unexplained


async def _count_pages(stack):
    """Takes effect at the next start."""
    connection = await asyncpg.connect(stack.wiring()[POSTGRES_URL])
    await connection.execute("CREATE EXTENSION pg_stat_statements")
    await connection.execute("ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
    await connection.close()


async def _measure(stack, provider, scratch, parts):
    async with (
        asyncpg.create_pool(stack.wiring()[POSTGRES_URL], min_size=1) as pool,
        User(stack.url, stack.token) as user,
        await new_user(stack, "admin") as newcomer,
    ):
        people = Chores(user, scratch / "one"), Chores(newcomer, scratch / "two")
        return await Growth(stack, provider, pool, *people).measure(parts)


def main():
    parts = os.environ.get("GROWTH", "").split() or _PARTS
    if not set(parts) <= set(_PARTS):
        sys.exit(f"GROWTH takes some of: {' '.join(_PARTS)}")
    with (
        tempfile.TemporaryDirectory() as scratch,
        Provider() as provider,
        Stack(Path(scratch, "home"), _CONFIG + lab_config(provider)) as stack,
    ):
        provider.always(answer)
        asyncio.run(_count_pages(stack))
        stack.down()
        stack.up()
        grown = asyncio.run(_measure(stack, provider, Path(scratch), [part for part in _PARTS if part in parts]))
    if grown:
        sys.exit(f"These grow with data that they do not need: {'; '.join(grown)}")
    print("\nNo other request's pages doubled.")
