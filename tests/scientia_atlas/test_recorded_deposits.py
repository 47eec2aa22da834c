"""Recorded answers of Zenodo's sandbox, served again and read by the client that publishes."""

from pathlib import Path
from unittest.mock import AsyncMock

import pytest
from aiohttp import web

from terret.scientia_atlas.publishing.channels.zenodo import Deposit, Deposits
from terret.scientia_atlas.publishing.wire import Wire
from tests.support.channels import serving

RECORDED = Path(__file__).parents[3] / "shared/data/research/api"
pytestmark = pytest.mark.skipif(not RECORDED.is_dir(), reason="the recordings are not here")

URL, BUCKET = "/api/deposit/depositions", "f04aa88e-ee6b-4fd2-af38-9fe9bf54710b"
DOI, MD5 = "10.5281/zenodo.412011", "cc624d72ede85ef061afa494d9951f6f"
# In the order in which the test asks.
DEPOSITS = {
    "zenodo/depositions_list.json": ("GET", URL, 200),
    "zenodo/deposition_create.json": ("POST", URL, 201),
    "zenodo/deposition_get.json": ("GET", f"{URL}/412011", 200),
    "zenodo/bucket_upload.json": ("PUT", f"/api/files/{BUCKET}/data.csv", 201),
    "zenodo/deposition_update.json": ("PUT", f"{URL}/412011", 200),
    "zenodo/deposition_with_files.json": ("GET", f"{URL}/412011", 200),
}


async def test_each_recording_is_read():
    left = list(DEPOSITS.items())

    async def answer(request):
        file, (method, path, status) = left.pop(0)
        assert (request.method, request.path) == (method, path)
        return web.Response(body=(RECORDED / file).read_bytes(), status=status)

    async with serving([web.route("*", "/{any:.*}", answer)]) as url:
        deposits = Deposits(Wire("Zenodo", AsyncMock()), url)

        assert [each async for each in deposits.all()] == [Deposit("412011", "", DOI, False, "", {})]
        made = await deposits.create({"title": "New Title"})
        assert (made.id, made.doi, made.published, made.bucket) == ("412011", DOI, False, BUCKET)
        assert "---start-deposits-meta---" in made.notes and await deposits.get(made.id) == made
        assert await deposits.upload(made, "data.csv", b"a,b") == MD5
        assert await deposits.describe(made, {"title": "Modified Title"}) == Deposit(
            "412011", "", DOI, False, BUCKET, {}
        )
        assert (await deposits.get(made.id)).files == {
            "data2.csv": ("0295ed7c-29c5-44dc-8bd7-d8300a326c1a", MD5),
            "data.csv": ("2a2a2aa5-0428-4d03-bfba-5da0fb600688", MD5),
        }
    assert not left
