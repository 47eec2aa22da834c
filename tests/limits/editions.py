"""Limits on an edition of the Atlas."""

import secrets
from functools import partial

from terret.scientia_atlas.editions.press import Press
from terret.scientia_atlas.traits.store import Evidence
from tests.limits.fields import ITEMS, TEXT, names, text
from tests.limits.rig import Case
from tests.support.editions import subject, window
from tests.support.findings import atlas_database

KEY = "json_mode_compliance"
# What is limited, the limit, far past it, and the front matter for a size.
FRONT = [
    ("title", 500, TEXT, lambda n: {"title": text(n)}),
    ("summary", 20_000, TEXT, lambda n: {"summary": text(n)}),
    ("disclosure", 4000, TEXT, lambda n: {"disclosure": text(n)}),
    ("license", 300, TEXT, lambda n: {"license": text(n)}),
    ("name", 300, TEXT, lambda n: {"authors": [{"name": text(n)}]}),
    ("venue", 300, TEXT, lambda n: {"venues": [text(n)]}),
    ("quote", 2000, TEXT, lambda n: {"citations": [{"quote": text(n)}]}),
    ("source", 2000, TEXT, lambda n: {"citations": [{"source": text(n)}]}),
    ("caption", 2000, TEXT, lambda n: {"figures": [{"caption": text(n)}]}),
    ("authors", 100, ITEMS, lambda n: {"authors": [{}] * n}),
    ("citations", 100, ITEMS, lambda n: {"citations": [{}] * n}),
    ("figures", 100, ITEMS, lambda n: {"figures": [{}] * n}),
    ("comparisons", 100, ITEMS, lambda n: {"comparisons": [{}] * n}),
    ("venues", 100, ITEMS, lambda n: {"venues": names(n)}),
]


async def measured(rig, count):
    """Models of a new provider, so that their evidence moves no routing and their edition inherits no replies."""
    maker = f"e{secrets.token_hex(4)}"
    models = [f"{maker}/{name}" for name in names(count)]
    async with atlas_database(rig.stack) as pool:
        for model in models:
            await Evidence(pool).record(subject(model), {KEY: window(KEY, [1] * 32 + [0] * 8)})
    return models


async def edition(rig):
    """Its id, and its one provider."""
    (model,) = await measured(rig, 1)
    return (await rig.user.post("/v1/atlas/editions", models=[model]))["edition_id"], model.partition("/")[0]


async def models(rig):
    return await rig.over_http("MakeEdition", {"models": await measured(rig, 201)})


async def edit(front, size, rig):
    edition_id, _ = await edition(rig)
    return await rig.over_http("EditEdition", {"edition_id": edition_id, "front": front(size)})


async def reply(earlier, fields, rig):
    """The earlier replies are added at once, since each revision prints the edition again."""
    edition_id, provider = await edition(rig)
    said = {"provider": provider, "author": "Support desk", "text": "It is fixed."}

    def add(data, _):
        for name in names(earlier):
            data.edition.replies.add(reply_id=name, recorded_at=data.edition.created_at, **said)

    async with atlas_database(rig.stack) as pool:
        await Press(Evidence(pool), None).revise(edition_id, rig.user.name, add)
    return await rig.over_http("AddEditionReply", {"edition_id": edition_id, **said, **fields})


CASES = [
    Case("Edition: 201 models", "^413 .*200 models", models),
    Case("Edition: 101 replies", "^413 .*100 replies", partial(reply, 100, {})),
    Case("Edition: a reply's author, 201", "^400 .*author .*200 char", partial(reply, 0, {"author": text(201)})),
    Case("Edition: a reply's url, 501", "^400 .*url .*500 char", partial(reply, 0, {"url": text(501)})),
    Case(
        "Edition: 76 captions of 2,000",
        "^413 .*150,000 characters in all",
        partial(edit, lambda n: {"figures": [{"caption": text(2000)}] * n}, 76),
    ),
    *(
        Case(f"Edition: {what}, {size:,}", rf"^413 (?=.*\b{what}\b).* {limit:,} ", partial(edit, front, size))
        for what, limit, far, front in FRONT
        for size in (limit + 1, far)
    ),
]
