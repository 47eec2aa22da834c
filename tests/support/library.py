"""The library as a second replica of the research service has it: what is added here is found through the gateway."""

from contextlib import asynccontextmanager

from terret.foundation.bus import open_bus
from terret.foundation.db import open_database
from terret.foundation.settings.serving import Servers
from terret.foundation.wiring import NATS_URL, POSTGRES_URL
from terret.research.library.library import Library
from terret.research.library.model import Incoming
from terret.v1.research_parts_pb2 import DOCUMENT_KIND_FILE, DOCUMENT_KIND_PAPER, Work


@asynccontextmanager
async def open_library(stack):
    wiring = stack.wiring()
    async with open_database(wiring[POSTGRES_URL], "research") as pool, open_bus(wiring[NATS_URL]) as bus:
        yield Library(pool, bus, Servers())


def file(path, text, folder="/notes", **work):
    return Incoming(DOCUMENT_KIND_FILE, path, text, Work(**work), folder)


def paper(source_id, text, **work):
    return Incoming(DOCUMENT_KIND_PAPER, source_id, text, Work(**work))


async def search(user, query, **fields):
    return (await user.post("/v1/research/search", query=query, **fields))["hits"]


async def documents(user, **filters):
    return (await user.get("/v1/research/documents", **filters))["documents"]


async def until_embedded(user):
    while (await user.get("/v1/research/library", wait="true"))["waiting_passages"]:
        pass
