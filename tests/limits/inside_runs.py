"""Limits on what reaches Terret from a provider, an MCP server, a page, a command or a workspace's files."""

import asyncio
import base64
import io
import itertools
import json
import os
import shutil
import zlib
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from aiohttp import web
from PIL import Image

from tests.limits.fields import nested_front_matter
from tests.limits.requests import HELLO
from tests.limits.rig import GIB, KIB, MIB, SEARCHED, Case
from tests.support import mcp_mock
from tests.support.git_host import with_shop
from tests.support.offers import eventually
from tests.support.pdfs import pdf
from tests.support.provider import Raw, Reply, call, chunk, sse

LETTERS = b"a" * 64 * KIB


def endless(start, piece=LETTERS):
    return itertools.chain([start], itertools.repeat(piece))


def expanding(start, wbits=31):
    """One gzip stream of 2 GiB, made without compressing it all: a block after a full flush stands by itself."""
    packer = zlib.compressobj(wbits=wbits)
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + (packer.compress(b"a" * 4 * MIB) + packer.flush(zlib.Z_FULL_FLUSH)) * 512


def expanding_pdf():
    packed = expanding(b"%", zlib.MAX_WBITS)
    stream = b"<< /Filter /FlateDecode /Length %d >>\nstream\n%b\nendstream" % (len(packed), packed)
    page = b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 4 0 R >>"
    objects = b"<< /Type /Catalog /Pages 2 0 R >>", b"<< /Type /Pages /Count 1 /Kids [3 0 R] >>", page, stream
    numbered = b"".join(b"%d 0 obj\n%b\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + numbered + b"trailer\n<< /Root 1 0 R >>\n%%EOF"


def calls(count):
    return [sse(chunk({"tool_calls": [{"index": n, **call("list_files")}]})) for n in range(count)]


GZIP = {"Content-Type": "text/event-stream", "Content-Encoding": "gzip"}
REPLIES = [
    ("an event of 16 MiB and 1", "16 MiB", lambda: Raw([sse("a" * (16 * MIB + 1))])),
    ("an endless line", "16 MiB", lambda: Raw(endless(b"data: "))),
    ("an event of endless lines", "16 MiB", lambda: Raw(endless(b"", b"data: %s\n" % LETTERS[:KIB] * 64))),
    ("a line that expands to 2 GiB", "16 MiB", lambda: Raw([expanding(b"data: ")], headers=GZIP)),
    ("endless JSON", "MiB", lambda: Raw(endless(b'{"a": "'), headers={"Content-Type": "application/json"})),
    ("an endless error", "400", lambda: Raw(endless(b""), 400)),
    ("nested JSON", "not in its dialect", lambda: Raw([sse("[" * MIB + "]" * MIB)])),
    ("257 calls", "256", lambda: Raw(calls(257))),
    ("20,000 calls", "256", lambda: Raw(calls(20_000))),
    ("endless text", "8,000,000", lambda: Raw(endless(b"", sse(chunk({"content": LETTERS.decode()}))))),
]


async def reply_in_run(reply, rig):
    rig.provider.always(lambda _: reply())
    events = await rig.user.run(rig.folder, model="lab/vast")
    return events.one("run_finished")["error"]


async def reply_in_completion(reply, rig):
    rig.provider.always(lambda _: reply())
    return await rig.http("POST", "/v1/chat/completions", json={"model": "lab/vast", "messages": [HELLO]})


@asynccontextmanager
async def serving(parts, headers, status=200):
    """Answers anything with these bytes, and gives its host and port."""

    async def answer(request):
        await (response := web.StreamResponse(status=status, headers=headers)).prepare(request)
        with suppress(ConnectionError):
            for part in parts():
                await response.write(part)
        return response

    app = web.Application()
    app.router.add_route("*", "/{any:.*}", answer)
    await (runner := web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def mcp_program(manner, rig):
    program = shutil.copy(mcp_mock.__file__, rig.folder)
    server = {"command": "python3", "args": ["-S", program, manner]}
    await rig.user.post("/v1/mcp/servers", text=json.dumps({"mcpServers": {"flood": server}}))
    return await rig.run(environment={"PATH": SEARCHED, "HOME": os.environ["HOME"]})


async def mcp_remote(parts, headers, rig):
    async with serving(parts, headers) as host:
        rig.configure(f'[mcp]\ninternal_hosts = ["{host}"]')
        server = {"type": "http", "url": f"http://{host}/mcp"}
        await rig.user.post("/v1/mcp/servers", text=json.dumps({"mcpServers": {"flood": server}}))
        return await rig.over_http("ConnectMcpServer", {"name": "flood"})


async def model_list(parts, headers, rig):
    async with serving(parts, headers) as host:
        return await rig.over_http("AddProvider", {"name": "flood", "url": f"http://{host}/v1"})


async def index(parts, headers, rig):
    async with serving(parts, headers) as host:
        rig.configure(
            f'[research]\nindexes = ["crossref"]\ncrossref_url = "http://{host}"\ninternal_hosts = ["{host}"]'
        )
        return await rig.over_http("SearchPapers", {"query": "wool"})


async def feed(items, rig):
    async def polled():
        return (await rig.user.get("/v1/research/feeds"))["feeds"][0]["problem"]

    content = b'<rss version="2.0"><channel>%b</channel></rss>' % (b"<item><title>a</title></item>" * items)
    async with serving(lambda: [content], {}) as host:
        rig.configure(f'[research]\ninternal_hosts = ["{host}"]')
        await rig.user.post("/v1/research/feeds", url=f"http://{host}/feed")
        return await eventually(polled)


async def page(parts, headers, rig, status=200):
    async with serving(parts, headers, status) as host:
        rig.configure(f'[research]\ninternal_hosts = ["{host}"]')
        return await rig.over_http("AddSource", {"source": f"http://{host}/page"})


async def tool(make_call, files, rig, settings=""):
    """What the model is told."""
    for name, content in files.items():
        rig.file(name, content)
    rig.configure(settings)
    await rig.run(make_call(), model="lab/vast")
    return " ".join(rig.provider.results())


async def replacements(count, rig):
    rig.file("a", "a\n" * count)
    await rig.run(call("read_file", path="a"), call("edit_file", path="a", old="a", new="b", replace_all=True))
    return rig.provider.results()[-1]


async def in_workspace(name, content, rig):
    rig.file(name, content())
    told = await rig.run(call("shell", command="true"))
    return " ".join([told, *(rig.provider.results() if rig.provider.requests else [])])


def picture(side):
    Image.new("1", (side, side)).save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


async def send_picture(side, rig):
    image = {"name": "a.png", "data": base64.b64encode(picture(side)).decode()}
    return await rig.over_http("StartRun", {"prompt": "Look", "workspace_id": rig.workspace_id, "images": [image]})


async def add_file(name, content, rig):
    return await rig.over_http(
        "AddFiles", {"origin": "/notes", "files": [{"path": name, "data": base64.b64encode(content()).decode()}]}
    )


async def workspace_skill(content, rig):
    rig.file(".agents/skills/wool/SKILL.md", content())
    await rig.user.post(f"/v1/workspaces/{rig.workspace_id}/skills/read")
    return await rig.over_http("ListSkills", {"workspace_id": rig.workspace_id})


async def shell_lines(count, rig):
    await rig.user.post("/v1/commands", name="many", text="!`true`\n" * count)
    return await rig.over_http("StartRun", {"prompt": "/many", "workspace_id": rig.workspace_id})


async def cut_replies(rig):
    return await rig.run(*[Reply("On and on", finish="length")] * 3)


async def patch(size, rig):
    async def cloned():
        workspace = await rig.user.get(f"/v1/workspaces/{made['workspace_id']}")
        return workspace["task"]["status"] == "done" and workspace

    with with_shop(rig.folder, rig.stack.home / "config.toml") as host:
        made = await rig.user.post("/v1/managed-workspaces", url=host.url("shop.git"))
        workspace = await eventually(cloned)
    await asyncio.to_thread(Path(workspace["path"], "a").write_bytes, (b"a" * (KIB - 1) + b"\n") * (size // KIB))
    return await rig.over_http("GetWorkspacePatch", {"workspace_id": made["workspace_id"]})


def shell(command, **fields):
    return partial(call, "shell", command=command, **fields)


JSON, HTML = {"Content-Type": "application/json"}, {"Content-Type": "text/html"}
LESS_OUTPUT = "[sandbox]\noutput_mb = 64"
HUNGRY = "(head -c 400M /dev/zero; sleep 60) | tail"
CASES = [
    *(
        Case(f"Provider, {way}: {what}", says, partial(attempt, reply))
        for what, says, reply in REPLIES
        for way, attempt in (("run", reply_in_run), ("OpenAI", reply_in_completion))
    ),
    Case("Provider: 3 cut-off replies", "cut off 3 replies in a row", cut_replies),
    *(Case(f"Patch: a file of {n} MiB", "^413 The patch is over 8 MiB", partial(patch, n * MIB)) for n in (8, 100)),
    Case("Provider: an endless list of models", "32 MiB", partial(model_list, lambda: endless(b'{"a": "'), JSON)),
    Case("MCP program: an endless line", "32 MiB", partial(mcp_program, "endless")),
    Case("MCP program: endless pages of tools", "5,000", partial(mcp_program, "countless")),
    Case("MCP over HTTP: endless JSON", "32 MiB", partial(mcp_remote, lambda: endless(b'{"a": "'), JSON)),
    Case(
        "MCP over HTTP: an endless line",
        "32 MiB",
        partial(mcp_remote, lambda: endless(b"data: "), {"Content-Type": "text/event-stream"}),
    ),
    Case(
        "MCP over HTTP: JSON that expands to 2 GiB",
        "32 MiB|compress",
        partial(mcp_remote, lambda: [expanding(b'{"a": "')], GZIP | JSON),
    ),
    Case("Page: endless", "MiB", partial(page, lambda: endless(b"<p>"), HTML)),
    Case("Page: expands to 2 GiB", "MiB", partial(page, lambda: [expanding(b"<p>")], GZIP | HTML)),
    Case("Page: endless redirects", "more than 10", partial(page, list, {"Location": "/page"}, status=302)),
    Case("Index: endless JSON", "32 MiB", partial(index, lambda: endless(b'{"a": "'), JSON)),
    Case("Index: JSON that expands to 2 GiB", "32 MiB", partial(index, lambda: [expanding(b'{"a": "')], GZIP | JSON)),
    Case("Feed: 5,001 items", "5,000 items", partial(feed, 5001)),
    Case("Library: a PDF of 5,001 pages", "5,000", partial(add_file, "a.pdf", lambda: pdf(*[["Wool"]] * 5001))),
    Case("Library: a PDF that expands to 2 GiB", "2 GiB of memory", partial(add_file, "a.pdf", expanding_pdf)),
    *(Case(f"Image: {side:,} pixels square", "64 megapixels", partial(send_picture, side)) for side in (8001, 30_000)),
    *(
        Case(
            f"Tool {name}: a file of {size:,} bytes", "32 MiB", partial(tool, partial(call, name, **more), {"a": size})
        )
        for name, more in (("read_file", {"path": "a"}), ("edit_file", {"path": "a", "old": "a", "new": "b"}))
        for size in (32 * MIB + 1, 8 * GIB)
    ),
    *(Case(f"Command: {n:,} bytes of text", "120,000", partial(tool, shell("a" * n), {})) for n in (120_001, MIB)),
    Case("Command: 3,601 seconds", "3600", partial(tool, shell("true", timeout=3601), {})),
    Case(
        "Tool delegate: 9 children",
        "At most 8",
        partial(tool, partial(call, "delegate", tasks=[{"prompt": "Go"}] * 9), {}),
    ),
    *(Case(f"Tool edit_file: {n:,} replacements", "10,000", partial(replacements, n)) for n in (10_001, 1_000_000)),
    *(Case(f"Slash command: {n:,} shell lines", "20 shell lines", partial(shell_lines, n)) for n in (21, 20_000)),
    Case("Command: endless output", "sandbox.output_mb", partial(tool, shell("yes"), {}, settings=LESS_OUTPUT)),
    Case(
        "Command: an endless line", "sandbox.output_mb", partial(tool, shell("cat /dev/zero"), {}, settings=LESS_OUTPUT)
    ),
    Case(
        "Command: memory", "sandbox.memory_mb", partial(tool, shell(HUNGRY), {}, settings="[sandbox]\nmemory_mb = 128")
    ),
    Case(
        "Command: processes",
        "sandbox.processes",
        partial(tool, shell("for n in $(seq 100); do sleep 60 & done; wait"), {}, settings="[sandbox]\nprocesses = 64"),
    ),
    *(
        Case(f"Workspace: {name}, {what}", says, partial(in_workspace, name, content))
        for name, what, says, content in [
            (".terret/rules.toml", "64 KiB and 1", "64 KiB", lambda: "#" * (64 * KIB + 1)),
            (".terret/rules.toml", "8 GiB", "64 KiB", lambda: 8 * GIB),
            (".terret/rules.toml", "nested", "nested|depth limit", lambda: f"a = {'[' * 30_000}{']' * 30_000}"),
            (".terret/rules.toml", "a key of 30,000 parts", "nested|depth limit", lambda: "a" + ".a" * 30_000 + " = 1"),
            (".terret/rules.toml", "501 rules", "500 rules", lambda: '[[deny]]\ncommand = "a"\n' * 501),
            (".mcp.json", "8 GiB", "256 KiB", lambda: 8 * GIB),
            (".mcp.json", "nested", "nested|depth limit", lambda: "[" * 100_000),
            (".claude/settings.json", "8 GiB", "1024 KiB", lambda: 8 * GIB),
            (".claude/settings.json", "nested", "nested|depth limit", lambda: '{"hooks": ' + "[" * 500_000),
            ("AGENTS.md", "8 GiB", "32 MiB", lambda: 8 * GIB),
        ]
    ),
    Case("Workspace: SKILL.md, 8 GiB", "200 MiB", partial(workspace_skill, lambda: 8 * GIB)),
    Case("Workspace: SKILL.md, nested", "20 deep", partial(workspace_skill, lambda: nested_front_matter(500))),
]
