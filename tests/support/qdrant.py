"""A stand-in for a Qdrant server: its HTTP routes, answered by qdrant-client's in-memory mode."""

import warnings
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic_core import to_jsonable_python
from qdrant_client import QdrantClient, models

KEY = "qdrant-key-0123456789"


class Qdrant:
    def __init__(self):
        self.version, self.down = "1.19.0", False
        self.wipe()

    def wipe(self):
        self.memory = QdrantClient(":memory:")

    async def handle(self, request):
        if self.down:
            return web.Response(status=503)
        if request.path == "/":
            return web.json_response({"version": self.version})
        if request.headers.get("api-key") != KEY:
            return web.Response(status=401)
        name, *route = request.path.split("/")[2:] or [""]
        body = await request.json() if request.can_read_body else {}
        if route not in ([], ["exists"]) and not self.memory.collection_exists(name):
            return web.Response(status=404)
        result = self.answer(request.method, name, "/".join(route), body) if name else self.memory.get_collections()
        return web.json_response({"status": "ok", "time": 0, "result": to_jsonable_python(result)})

    def answer(self, method, name, route, body):
        match method, route:
            case "GET", "exists":
                return {"exists": self.memory.collection_exists(name)}
            case "PUT", "":
                config = models.CreateCollection(**body)
                return self.memory.create_collection(name, config.vectors, config.sparse_vectors)
            case "DELETE", "":
                return self.memory.delete_collection(name)
            case "PUT", "index":
                with warnings.catch_warnings(action="ignore"):
                    return self.memory.create_payload_index(name, body["field_name"], body["field_schema"])
            case "PUT", "points":
                return self.memory.upsert(name, models.PointsList(**body).points)
            case "POST", "points":
                return self.memory.retrieve(name, body["ids"])
            case "POST", "points/delete":
                return self.memory.delete(name, models.PointIdsList(**body))
            case "POST", "points/query/batch":
                return self.memory.query_batch_points(name, models.QueryRequestBatch(**body).searches)
        raise web.HTTPNotImplemented


@asynccontextmanager
async def qdrant_server():
    qdrant, app = Qdrant(), web.Application(client_max_size=32 << 20)
    app.router.add_route("*", "/{path:.*}", qdrant.handle)
    async with TestServer(app) as server:
        qdrant.url = str(server.make_url("")).rstrip("/")
        yield qdrant
