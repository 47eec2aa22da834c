"""One local server that stands in for Zenodo, GitHub, Mastodon, Bluesky and Discord, and refuses what they would."""

import hashlib
import html
import inspect
import json
import re
from collections import Counter
from contextlib import asynccontextmanager
from datetime import UTC, date, datetime
from itertools import count

import regex
from aiohttp import web

from tests.support.stack import CHANNEL_SECRETS

NAMES = ["zenodo", "github", "mastodon", "bluesky", "discord"]
SECRETS = {name: value.rpartition("/")[2] for name, value in zip(NAMES, CHANNEL_SECRETS.values(), strict=True)}
DID, JWT = "did:plc:abcdefghijklmnopqrstuvwx", "jwt-0123456789abcdef"
DEPOSITS, RELEASES = "/zenodo/api/deposit/depositions", "/github/repos/lab/atlas/releases"
XRPC, WEBHOOK = "/bluesky/xrpc/com.atproto", f"/discord/api/v10/webhooks/1234567890/{SECRETS['discord']}"
ROUTES = []


class Refusal(Exception):
    def __init__(self, status, message, **more):
        self.response = web.json_response({"message": message, **more}, status=status)


def require(condition, status, message, **more):
    if not condition:
        raise Refusal(status, message, **more)


def route(method, path, status=200):
    def add(handler):
        ROUTES.append((method, path, status, handler))
        return handler

    return add


def clusters(text):
    return len(regex.findall(r"\X", text))


class Channels:
    """`before[step]` is a list of functions, of which each answers one request in its handler's place unless it gives
    None. `after` gets each step that has had its effect, and its reply is lost if that gives True."""

    def __init__(self):
        self.url, self.steps, self.before, self.after = "", [], {}, lambda step: False
        self.deposits, self.releases, self.statuses, self.records, self.messages = {}, {}, [], {}, []
        self.keys, self.mentioned, self.max_characters, self.ids = {}, [], 500, count(1001)

    def settings(self, **changes):
        values = {"armed": True, "channels": NAMES, "delivery_retry_seconds": 0.01}
        values |= {f"{name}_url": f"{self.url}/{name}" for name in NAMES}
        values |= {"github_repository": "lab/atlas", "mastodon_account": "atlas", "bluesky_handle": "atlas.test"}
        return "".join(f"{name} = {json.dumps(value)}\n" for name, value in (values | changes).items())

    def published(self):
        """How many things the public can see on each."""
        counts = [sum(each["submitted"] for each in self.deposits.values())]
        counts += [sum(not each["draft"] for each in self.releases.values())]
        return dict(zip(NAMES, [*counts, len(self.statuses), len(self.records), len(self.messages)], strict=True))

    def lose_each_first_reply(self):
        """The first two, for the methods that an HTTP client repeats by itself."""
        seen = Counter()

        def after(step):
            seen[step] += 1
            return seen[step] <= (1 if step.startswith(("POST", "PATCH")) else 2)

        self.after = after

    def handler(self, status, act):
        async def handle(request):
            step, channel = f"{request.method} {act.__name__}", request.path.split("/")[1]
            self.steps.append(step)
            body = await request.read()
            if self.before.get(step):
                answer = self.before[step].pop(0)(request)
                if (answer := await answer if inspect.isawaitable(answer) else answer) is not None:
                    return answer
            try:
                token = JWT if channel == "bluesky" else SECRETS[channel]
                is_open = act.__name__ in ("session", "webhook", "message")
                require(is_open or request.headers.get("Authorization") == f"Bearer {token}", 401, "Bad credentials")
                if request.method != "GET" and act.__name__ not in ("file", "asset") and body:
                    require(request.content_type == "application/json", 415, "Unsupported media type")
                    body = json.loads(body)
                result = act(self, request, body)
            except Refusal as refusal:
                return refusal.response
            lost = self.after(step)
            if lost and request.transport:
                request.transport.abort()
            return web.Response(status=204) if status == 204 else web.json_response(result, status=status)

        return handle

    # Zenodo

    def _deposit(self, request, draft=False):
        deposit = self.deposits.get(int(request.match_info["id"]))
        require(deposit, 404, "The persistent identifier does not exist.")
        require(not (draft and deposit["submitted"]), 403, "Bucket is locked for modifications.")
        return deposit

    def _shown(self, deposit, bucket=True):
        doi = f"10.5072/zenodo.{deposit['id']}"
        files = [
            {"id": f"f-{name}", "filename": name, "filesize": len(data), "checksum": hashlib.md5(data).hexdigest()}
            for name, data in deposit["files"].items()
        ]
        return deposit | {
            "metadata": deposit["metadata"] | {"prereserve_doi": {"doi": doi, "recid": deposit["id"]}},
            "links": {"bucket": f"{self.url}/zenodo/api/files/{deposit['id']}"} if bucket else {},
            "files": files,
            **({"doi": doi} if deposit["submitted"] else {}),
        }

    def _metadata(self, body):
        metadata = body["metadata"]
        known = "upload_type publication_type publication_date title creators description access_right license keywords"
        require(set(metadata) <= {*known.split(), "references", "notes", "version"}, 400, "Unknown field.")
        for creator in metadata.get("creators", []):
            require(creator.get("name") and set(creator) <= {"name", "affiliation", "orcid"}, 400, "Invalid creator.")
            require(re.fullmatch(r"(\d{4}-){3}\d{3}[\dX]", creator.get("orcid", "0000-0000-0000-0000")), 400, "ORCID")
        require(re.fullmatch(r"[a-z0-9.-]*", metadata.get("license", "")), 400, "Invalid license.")
        return metadata

    @route("GET", DEPOSITS)
    def deposit_list(self, request, _):
        size, page = int(request.query.get("size", 10)), int(request.query.get("page", 1))
        require(size <= 100, 400, "Page size cannot be greater than 100.")
        return [self._shown(each, bucket=False) for each in reversed(self.deposits.values())][(page - 1) * size :][
            :size
        ]

    @route("POST", DEPOSITS, 201)
    def deposit(self, _, body):
        made = {"id": next(self.ids), "metadata": self._metadata(body), "files": {}, "submitted": False}
        return self._shown(self.deposits.setdefault(made["id"], made))

    @route("GET", DEPOSITS + "/{id}")
    def deposit_state(self, request, _):
        return self._shown(self._deposit(request))

    @route("PUT", DEPOSITS + "/{id}")
    def metadata(self, request, body):
        self._deposit(request, draft=True)["metadata"] = self._metadata(body)
        return self._shown(self._deposit(request))

    @route("PUT", "/zenodo/api/files/{id}/{name}", 201)
    def file(self, request, data):
        require(request.content_type == "application/octet-stream", 415, "Invalid Content-Type.")
        require(data, 400, "Empty files are not accepted.")
        self._deposit(request, draft=True)["files"][request.match_info["name"]] = data
        return {"key": request.match_info["name"], "checksum": f"md5:{hashlib.md5(data).hexdigest()}"}

    @route("DELETE", DEPOSITS + "/{id}/files/f-{name}", 204)
    def old_file(self, request, _):
        require(self._deposit(request, draft=True)["files"].pop(request.match_info["name"], None), 404, "Not found.")

    @route("POST", DEPOSITS + "/{id}/actions/publish", 202)
    def record(self, request, _):
        deposit = self._deposit(request, draft=True)
        needed = "upload_type publication_type publication_date title creators description access_right license"
        require(all(map(deposit["metadata"].get, needed.split())) and deposit["files"], 400, "A validation error.")
        date.fromisoformat(deposit["metadata"]["publication_date"])
        deposit["submitted"] = True
        return self._shown(deposit)

    # GitHub

    def _release(self, release):
        assets = [
            {"id": asset_id, "name": name, "size": len(data), "state": "uploaded" if data else "starter"}
            | {"digest": f"sha256:{hashlib.sha256(data).hexdigest()}" if data else None}
            for name, (asset_id, data) in release["assets"].items()
        ]
        tag = "untagged-1" if release["draft"] else release["tag_name"]
        upload_url = f"{self.url}{RELEASES}/{release['id']}/assets{{?name,label}}"
        html_url = f"{self.url}/github/lab/atlas/releases/tag/{tag}"
        return {"upload_url": upload_url, "html_url": html_url} | release | {"assets": assets}

    def _tagged(self, tag):
        return next((each for each in self.releases.values() if each["tag_name"] == tag and not each["draft"]), None)

    @route("GET", RELEASES + "/tags/{tag}")
    def tagged(self, request, _):
        require(release := self._tagged(request.match_info["tag"]), 404, "Not Found")
        return self._release(release)

    @route("GET", RELEASES)
    def release_list(self, request, _):
        size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
        return [*map(self._release, reversed(self.releases.values()))][(page - 1) * size :][:size]

    @route("POST", RELEASES, 201)
    def draft(self, _, body):
        require(re.fullmatch(r"[\w.-]+", body["tag_name"]), 422, "Validation Failed")
        made = {"id": next(self.ids), "draft": False, "assets": {}} | body
        return self._release(self.releases.setdefault(made["id"], made))

    @route("POST", RELEASES + "/{id}/assets", 201)
    def asset(self, request, data):
        release, name = self.releases[int(request.match_info["id"])], request.query["name"]
        require(release["draft"], 422, "Cannot upload assets to an immutable release.")
        require(name not in release["assets"], 422, "Validation Failed", errors=[{"code": "already_exists"}])
        release["assets"][name] = next(self.ids), data
        return self._release(release)["assets"][-1]

    @route("DELETE", RELEASES + "/assets/{id}", 204)
    def old_asset(self, request, _):
        for assets in (release["assets"] for release in self.releases.values()):
            for name in [name for name in assets if assets[name][0] == int(request.match_info["id"])]:
                return assets.pop(name)
        raise Refusal(404, "Not Found")

    @route("PATCH", RELEASES + "/{id}")
    def release(self, request, body):
        release = self.releases[int(request.match_info["id"])]
        require(self._tagged(body["tag_name"]) in (None, release), 422, "already_exists")
        require(len(body["body"]) <= 125_000 and body["make_latest"] in ("true", "false"), 422, "Validation Failed")
        self.mentioned += re.findall(r"(?<![A-Za-z0-9/])@([A-Za-z0-9-]+)", body["body"])
        release |= body
        return self._release(release)

    # Mastodon

    @route("GET", "/mastodon/api/v1/accounts/verify_credentials")
    def account(self, *_):
        return {"id": "7", "username": "Atlas"}

    @route("GET", "/mastodon/api/v2/instance")
    def instance(self, *_):
        return {
            "configuration": {"statuses": {"max_characters": self.max_characters, "characters_reserved_per_url": 23}}
        }

    @route("GET", "/mastodon/api/v1/accounts/7/statuses")
    def status_list(self, request, _):
        older = [each for each in reversed(self.statuses) if int(each["id"]) < int(request.query.get("max_id", 1e9))]
        return older[: min(int(request.query.get("limit", 20)), 40)]

    @route("POST", "/mastodon/api/v1/statuses")
    def status(self, request, body):
        text, key = body["status"], request.headers.get("Idempotency-Key")
        require(clusters(re.sub(r"https?://\S+", "x" * 23, text)) <= self.max_characters, 422, "Character limit")
        if key and key in self.keys:
            return self.keys[key]
        self.mentioned += re.findall(r"(?<![=/\w])@(\w+)", text)
        linked = re.sub(
            r"(https?://)(\S+)", r'<a href="\g<0>"><span class="invisible">\1</span>\2</a>', html.escape(text)
        )
        made = {"id": str(next(self.ids)), "content": "<p>" + linked.replace("\n\n", "</p><p>") + "</p>", "text": text}
        made |= {"url": f"{self.url}/mastodon/@atlas/{made['id']}", "created_at": datetime.now(UTC).isoformat()}
        self.statuses.append(made)
        return self.keys.setdefault(key, made) if key else made

    # Bluesky

    @route("POST", XRPC + ".server.createSession")
    def session(self, _, body):
        known = body == {"identifier": "atlas.test", "password": SECRETS["bluesky"]}
        require(known, 401, "Invalid identifier or password", error="AuthenticationRequired")
        return {"did": DID, "handle": "atlas.test", "accessJwt": JWT, "refreshJwt": "jwt-refresh"}

    @route("GET", XRPC + ".repo.getRecord")
    def post_state(self, request, _):
        require(record := self.records.get(request.query["rkey"]), 400, "Could not locate it", error="RecordNotFound")
        return {"uri": f"at://{DID}/app.bsky.feed.post/{request.query['rkey']}", "value": record}

    @route("POST", XRPC + ".repo.putRecord")
    def post(self, _, body):
        record, key = body["record"], body["rkey"]
        data = record["text"].encode()
        valid = [
            (body["repo"], body["collection"]) == (DID, record["$type"]) == (DID, "app.bsky.feed.post"),
            re.fullmatch("[2-7a-j][2-7a-z]{12}", key),
            re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", record["createdAt"]),
            clusters(record["text"]) <= 300 and len(data) <= 3000,
            *(
                data[facet["index"]["byteStart"] : facet["index"]["byteEnd"]] == facet["features"][0]["uri"].encode()
                for facet in record.get("facets", [])
            ),
        ]
        require(all(valid), 400, "Invalid app.bsky.feed.post record", error="InvalidRequest")
        require(body.get("swapRecord", "any") or key not in self.records, 400, "Record was there", error="InvalidSwap")
        self.records[key] = record
        return {"uri": f"at://{DID}/app.bsky.feed.post/{key}", "cid": "bafyrei"}

    # Discord

    @route("GET", WEBHOOK)
    def webhook(self, *_):
        return {"id": "1234567890", "guild_id": "11", "channel_id": "22", "token": SECRETS["discord"]}

    @route("POST", WEBHOOK)
    def message(self, request, body):
        require(0 < len(body["content"]) <= 2000, 400, "Invalid Form Body", code=50035)
        if body.get("allowed_mentions") != {"parse": []}:
            self.mentioned += re.findall(r"@(everyone|here)", body["content"])
        self.messages.append(body["content"])
        require(request.query.get("wait") == "true", 204, "")
        return {"id": str(next(self.ids)), "channel_id": "22"}


@asynccontextmanager
async def serving(routes):
    """Gives the server's address."""
    app = web.Application(client_max_size=64 << 20)
    app.add_routes(routes)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def serve_channels():
    channels = Channels()
    routes = [web.route(method, path, channels.handler(status, act)) for method, path, status, act in ROUTES]
    async with serving(routes) as channels.url:
        yield channels
