"""One contract for the embedded index and for a server, and what each does when its copy is lost."""

import asyncio
import shutil
from contextlib import AsyncExitStack, aclosing

import aiohttp
import pytest

from terret.foundation.db import open_database
from terret.foundation.embeddings import DIMENSIONS
from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings import Settings
from terret.foundation.settings.serving import Servers
from terret.foundation.vectors import keywords
from terret.foundation.vectors.embedded import EmbeddedStore
from terret.foundation.vectors.index import Index
from terret.foundation.vectors.points import Point, Query
from terret.launcher.control import check_own_servers
from terret.v1.system_pb2 import CONDITION_DOWN, CONDITION_UP, Presence
from tests.support.qdrant import KEY, qdrant_server

ANN = {"owner": ["ann"]}
pytestmark = pytest.mark.filterwarnings("ignore:Api key is used with an insecure")
either = pytest.mark.parametrize("servers", ["embedded", "server"], indirect=True)


def toward(*values):
    return [*values, *[0.0] * (DIMENSIONS - len(values))]


def point(key, dense=(1.0,), text="", owner="ann", local_only=False, **labels):
    words = keywords.of_document(keywords.Field(text, 1, 5))
    return Point(key, owner, local_only, labels, toward(*dense) if dense else None, words)


@pytest.fixture
async def qdrant(monkeypatch):
    monkeypatch.setenv("LAB_QDRANT_KEY", KEY)
    async with qdrant_server() as server:
        yield server


@pytest.fixture
def servers(request, qdrant):
    if getattr(request, "param", "embedded") == "embedded":
        return Servers()
    return Servers(qdrant_url=qdrant.url, qdrant_api_key_env="LAB_QDRANT_KEY")


@pytest.fixture
async def pool(empty_database):
    async with open_database(empty_database, "skill") as pool:
        yield pool


@pytest.fixture
async def replica(pool, servers, tmp_path, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(tmp_path))
    async with AsyncExitStack() as opened:
        yield lambda: opened.enter_async_context(aclosing(Index(pool, servers, "notes", ["kind"])))


@pytest.fixture
def write(pool):
    async def write(index, *points, removed=()):
        async with pool.acquire() as connection, connection.transaction():
            await index.write(connection, points, removed)

    return write


async def found(index, vector=None, labels=ANN, limit=10, **options):
    vector = keywords.of_query(vector) if isinstance(vector, str) else vector or toward(1.0)
    (hits,) = await index.search([Query(vector, limit, labels, **options)])
    return {key: round(hit.score, 3) for key, hit in hits.items()}


@either
async def test_points_are_found_by_meaning_word_and_label_as_they_were_last_written(replica, write):
    index, other = await replica(), await replica()
    assert await found(index) == {}
    await write(
        index,
        point("kiln", (0.6, 0.8), "Firing schedules for kilns", kind="craft"),
        point("train", (0.8, 0.6), "Train schedules", kind="travel"),
        point("secret", (0.0, 1.0), "A glaze", local_only=True),
        point("words", None, "Only a glaze"),
    )
    assert list((await found(index)).items()) == [("train", 0.8), ("kiln", 0.6), ("secret", 0)]
    scores = await found(index, "the kiln schedule")
    assert list(scores) == ["kiln", "train"] and await found(index, "the") == {}
    assert list(await found(index, "glazing", ANN | {"local_only": ["no"]})) == ["words"]
    assert list(await found(index, labels={"kind": ["craft", "food"]})) == ["kiln"]
    assert list(await found(index, limit=1, without=["train"])) == ["kiln"]
    assert await found(index, "kiln schedule", among=["train", "words"]) == {"train": scores["train"]}

    # Nearer points of another owner neither crowd these out nor make their words less rare.
    await write(other, *(point(f"bob-{n}", text="kiln", owner="bob") for n in range(250)))
    assert list(await found(index, limit=2)) == ["train", "kiln"]
    assert await found(index, "the kiln schedule") == scores

    await write(other, point("kiln", text="Pottery"), removed=["train", "never there"])
    for each in index, other:
        assert await found(each) == {"kiln": 1, "secret": 0} and await found(each, "schedule") == {}


@either
async def test_a_database_that_is_put_back_takes_the_index_back(replica, write, pool):
    index = await replica()
    await write(index, point("old"))
    await pool.execute("CREATE TABLE backup AS SELECT position FROM vector_collections")

    async def restore():
        await pool.execute("""DELETE FROM vector_points WHERE key <> 'old';
                              UPDATE vector_collections SET position = (SELECT position FROM backup)""")

    await write(index, point("lost"), point("lost too"))
    assert len(await found(index)) == 3
    await restore()
    assert list(await found(index)) == ["old"]

    await write(index, point("lost"), point("lost too"))
    await index.catch_up()
    await restore()
    await write(index, point("new"), point("newer"))
    assert {"old", "new", "newer"} <= set(await found(index))


async def test_a_folder_is_used_again_only_as_it_was_left(replica, write, tmp_path, monkeypatch):
    copied, real = [], EmbeddedStore.write
    monkeypatch.setattr(EmbeddedStore, "write", lambda *given: copied.append(1) or real(*given))
    folder = tmp_path / "index" / "notes" / "0"

    async def is_rebuilt():
        copied.clear()
        index = await replica()
        assert await found(index) == {"kiln": 1} and list(await found(index, "kilns")) == ["kiln"]
        await index.aclose()
        return bool(copied)

    await write(await replica(), point("kiln", text="kiln"))
    assert await is_rebuilt() and not await is_rebuilt()
    with max((path for path in folder.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size).open(
        "r+b"
    ) as file:
        file.write(b"damage")
    assert await is_rebuilt()
    shutil.rmtree(folder)
    assert await is_rebuilt()
    # As after a kill.
    folder.with_suffix(".seal").unlink()
    assert await is_rebuilt()

    index = await replica()
    await index.catch_up()
    shutil.rmtree(tmp_path / "index")
    await write(index, point("glaze", text="glaze"))
    assert set(await found(index)) == {"kiln", "glaze"}


@pytest.mark.parametrize("servers", ["server"], indirect=True)
async def test_a_server_that_is_down_is_an_error_and_one_that_was_wiped_is_filled_again(replica, write, qdrant):
    index = await replica()
    await write(index, point("kiln"))
    assert await found(index) == {"kiln": 1}
    qdrant.down = True
    await write(index, point("glaze"))
    with pytest.raises(TerretError, match=r"The Qdrant server cannot be used .*503") as failure:
        await found(index)
    assert failure.value.kind is Kind.UNAVAILABLE
    qdrant.down = False
    assert len(await found(index)) == 2
    qdrant.wipe()
    assert await asyncio.gather(*(found(index) for _ in range(5))) == [{"kiln": 1, "glaze": 1}] * 5


async def test_a_server_is_tried_before_anything_starts(qdrant, monkeypatch):
    def check(**more):
        return check_own_servers(Settings(servers=Servers(qdrant_url=qdrant.url, **more)))

    await check(qdrant_api_key_env="LAB_QDRANT_KEY")
    with pytest.raises(TerretError, match=r"servers\.qdrant_url: .* needs servers\.qdrant_api_key_env"):
        await check()
    with pytest.raises(TerretError, match=r"NO_SUCH_KEY, which .* is not set"):
        await check(qdrant_api_key_env="NO_SUCH_KEY")
    qdrant.version = "1.9.7"
    with pytest.raises(TerretError, match=r"Qdrant 1\.9\.7, and Terret needs 1\.19"):
        await check(qdrant_api_key_env="LAB_QDRANT_KEY")
    monkeypatch.setenv("LAB_QDRANT_KEY", "wrong")
    with pytest.raises(TerretError, match="refuses the key"):
        await check(qdrant_api_key_env="LAB_QDRANT_KEY")


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("scheduling", "Schedules"),
        ("csv", "pandas.read_csv(path)"),
        ("parse", "parseHTTPHeader"),
        ("http", "parseHTTPHeader"),
        ("github", "GitHub"),
        ("cafe", "CAFE\u0301"),
        ("отчёты", "Отчёты за месяц"),
        ("清洗", "数据清洗工具"),
        ("pdf", "合并PDF文件"),
        ("整理", "データを整理する"),
    ],
)
def test_a_word_is_found_in_its_other_forms(query, text):
    (word,) = keywords.of_query(query).indices
    assert word in keywords.of_query(text).indices and word not in keywords.of_query("Other words").indices


@pytest.mark.parametrize("servers", ["server"], indirect=True)
async def test_a_roll_call_is_told_whether_the_server_answers(replica, qdrant):
    index, presence = await replica(), Presence()
    await index.report(presence)
    qdrant.down = True
    with pytest.raises(aiohttp.ClientError):
        await index.report(presence)
    assert [each.condition for each in presence.dependencies] == [CONDITION_UP, CONDITION_DOWN]
