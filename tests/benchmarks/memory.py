"""Recall among 1,000 memories, and how often ordinary messages are taken for a repeated correction."""

import asyncio
import itertools
import json
import tempfile
from pathlib import Path

from terret.foundation.embeddings import Embedder
from terret.research.memory.corrections import Wish, corrections_in
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config
from tests.support.user import User

TRAJECTORIES = Path(__file__).parents[3] / "shared/data/trajectories/tau_airline_gpt4o.jsonl"
# Each fact with a message that needs it. These and the next two lists are model-written.
WANTED = {
    "The staging database listens on port 5433.": "Connect to staging Postgres and count the orders.",
    "Releases are cut by pushing a signed tag; CI then uploads the wheel.": "Ship version 2.4.",
    "The integration tests need Docker running, and start with `make itest`.": "Run the integration suite.",
    "Customer emails are sent through Postmark.": "The welcome mail never arrives. Find out why.",
    "Prices are stored as integer cents, never as floats.": "Add a discount field to the price model.",
    "The user is allergic to peanuts.": "Suggest a snack with nuts for my trip.",
    "Translations live in locales/ and are synced with Crowdin.": "Add a German translation of the footer.",
    "The login page is rendered by the old Django app, not by React.": "Change the text on the sign-in page.",
    "test_checkout_retry is flaky under load.": "CI failed on test_checkout_retry again.",
    "Schema changes go through Alembic migrations.": "Add a column to the users table.",
    "Production logs are in Loki, under the label app=shop.": "Look for last night's errors in the logs.",
    "Feature flags are managed in Unleash.": "Put the new search behind a flag.",
    "The API is rate limited to 100 requests a minute for each key.": "A client gets 429 responses. Why?",
    "Product images are resized by imgproxy.": "Thumbnails look blurry, please fix them.",
    "The team's standup is at 9:30 Lisbon time.": "When is our daily meeting?",
}
UNRELATED = [
    *("Write a limerick about a cat.", "What is the capital of Peru?", "Thanks, go on.", "Explain monads simply."),
    *("Rename the variable x to total.", "Fix the typo in the README.", "Yes.", "Sort this list: 3, 1, 2."),
    *("Make the button blue.", "Why is the sky dark at night?"),
]
REPEATED = [
    ("No, use pnpm instead of npm.", "We use pnpm here.", "I told you not to use npm."),
    ("Stop adding comments.", "Don't write comments in the code.", "No comments, please."),
    ("Always run the tests before you commit.", "Never commit without running the tests.", "Again, run tests first."),
    ("Use tabs, not spaces.", "No, indent with tabs.", "Don't indent with spaces."),
    ("Don't use emojis.", "No emoji in commit messages, please.", "Stop putting emojis everywhere."),
    ("Use pytest rather than unittest.", "We don't use unittest.", "No, write it with pytest."),
    ("No, keep your answers short.", "Stop writing such long answers.", "As I said, be brief."),
    ("Never push to main.", "Don't push directly to the main branch.", "No, use a branch instead of main."),
]
SERVICES = "ledger courier badge atlas harbor beacon quarry lantern meadow anvil"
PARTS = "scheduler exporter indexer mailer importer gateway archiver crawler renderer reconciler"
CLAIMS = (
    *("is owned by the {} team", "keeps its state in {} buckets", "is restarted by the {} watchdog"),
    *("was rewritten during the {} project", "reports its metrics to the {} board", "reads the {} queue"),
    *("has a runbook on the {} wiki", "is built from the {} template", "shares a host with {}", "pages the {} rota"),
)


async def add_memories(user, count):
    others = itertools.product(SERVICES.split(), PARTS.split(), CLAIMS)
    facts = [*WANTED, *(f"The {a} {b} {c.format(SERVICES.split()[n % 7])}." for n, (a, b, c) in enumerate(others))]
    # In pieces, since an import waits only so long for its vectors.
    for start in range(0, count, 100):
        await user.post("/v1/memory/import", text="\n".join(f"- {fact}" for fact in facts[start : start + 100]))


async def recalled(user, provider, folder, prompt):
    provider.script("Done.")
    events = await user.run(folder, prompt)
    assert events.status == "completed" and not events.of("notice"), events.of("notice")
    return [memory["text"] for event in events.of("memories_recalled") for memory in event["memories"]]


async def recall(stack, provider, folder):
    async with User(stack.url, stack.token) as user:
        await add_memories(user, 1000)
        turns = {prompt: await recalled(user, provider, folder, prompt) for prompt in [*WANTED.values(), *UNRELATED]}
    print(f"the needed fact was recalled: {sum(f in turns[p] for f, p in WANTED.items())} of {len(WANTED)}")
    print(f"other facts that came with it: {sum(len({*turns[p]} - {f}) for f, p in WANTED.items())} in all")
    print(f"unrelated messages that recalled any: {sum(bool(turns[p]) for p in UNRELATED)} of {len(UNRELATED)}")


async def corrections():
    embedder = Embedder(256)

    async def proposed(sessions):
        """The corrections that recur in three sessions, each of which is a list of messages."""
        said = [
            (number, text, Wish.of(text, await embedder.embed(text)))
            for number, messages in enumerate(sessions)
            for place, message in enumerate(messages)
            for text in corrections_in(message, answering=place > 0)
        ]
        return said, [t for _, t, wish in said if len({n for n, _, other in said if wish.agrees_with(other)}) >= 3]

    found = [(await proposed([["Do the task.", text] for text in wordings]))[1] for wordings in REPEATED]
    print(f"corrections in three wordings that are proposed: {sum(map(bool, found))} of {len(REPEATED)}")
    if not TRAJECTORIES.exists():
        return
    runs = map(json.loads, TRAJECTORIES.read_text().splitlines())
    sessions = [[m["content"] for m in run["messages"] if m["role"] == "user"] for run in runs]
    said, recurring = await proposed(sessions)
    print(f"tau-bench user turns: {sum(map(len, sessions)):,}, with {len(said)} sentences taken for corrections")
    print(f"of those, recurring as if one user had written all {len(sessions)} sessions: {len(recurring)}", *recurring)


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Provider() as provider,
        Stack(Path(scratch, "home"), lab_config(provider)) as stack,
    ):
        (folder := Path(scratch, "workspace")).mkdir()
        asyncio.run(recall(stack, provider, folder))
    asyncio.run(corrections())
