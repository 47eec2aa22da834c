"""Limits on a whole request, on many at once, and on rates."""

import asyncio
import gzip
import secrets
import threading
from contextlib import suppress
from functools import partial

import grpc

from terret.v1.runs_pb2 import GetRunRequest, StartRunRequest
from tests.limits.rig import GIB, KIB, MIB, RPCS, Case
from tests.support.provider import Reply

HELLO = {"role": "user", "content": "Hello"}
BODIES = [
    ("/v1/memories", 4 * MIB),
    ("/mcp", 4 * MIB),
    ("/v1/runs", 32 * MIB),
    ("/v1/chat/completions", 32 * MIB),
    ("/v1/auth/sign-in", MIB),
]


async def raw(rig, head, piece=b"", times=0):
    """Goes on sending until the answer comes, as a client that does not look before it has finished would."""

    async def send():
        with suppress(ConnectionError):
            for _ in range(times):
                writer.write(piece)
                await writer.drain()
                await asyncio.sleep(0)

    reader, writer = await asyncio.open_connection(*rig.stack.url.removeprefix("http://").split(":"))
    writer.write(head.encode())
    sending = asyncio.create_task(send())
    try:
        return " ".join((await reader.readuntil(b"}")).decode().split())
    finally:
        sending.cancel()
        writer.transport.abort()


def post(rig, path, length):
    lines = f"POST {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {rig.user.token}", length
    return "\r\n".join([*lines, "Content-Type: application/json", "Accept: application/json", "\r\n"])


async def declared(path, size, rig):
    return await raw(rig, post(rig, path, f"Content-Length: {size}"), b" " * 64 * KIB, size // (64 * KIB))


async def undeclared(path, size, rig):
    head = post(rig, path, "Transfer-Encoding: chunked") + "1\r\n \r\n"
    return await raw(rig, head, b"10000\r\n" + b" " * 64 * KIB + b"\r\n", size // (64 * KIB))


async def endless_head(start, rig):
    return await raw(rig, start, b"a" * 64 * KIB, GIB // (64 * KIB))


async def body(path, make, rig):
    return await rig.http("POST", path, data=make(), headers={"Content-Type": "application/json"})


async def compressed_body(rig):
    packed = gzip.compress(b" " * 64 * MIB) * 32
    return await rig.http("POST", "/v1/memories", data=packed, headers={"Content-Encoding": "gzip"})


async def chat(fields, rig):
    return await rig.http("POST", "/v1/chat/completions", json={"model": "lab/coder", "messages": [HELLO], **fields()})


async def message(size, rig, **options):
    return await rig.grpc(RPCS["GetRun"].grpc_path, GetRunRequest(run_id="a" * size).SerializeToString(), **options)


async def compressed_message(path, rig):
    return await rig.grpc(path, bytes(256 * MIB), compression=grpc.Compression.Gzip)


async def metadata(size, rig):
    return await rig.grpc(RPCS["GetIdentity"].grpc_path, b"", ("padding", "a" * size))


async def empty_images(count, rig):
    return await rig.grpc(RPCS["StartRun"].grpc_path, StartRunRequest(images=[{}]).SerializeToString() * count)


async def many_messages(rig):
    data = StartRunRequest(prompt="a" * 30 * MIB).SerializeToString()
    async with rig.channel() as channel:
        sent = (rig.grpc(RPCS["StartRun"].grpc_path, data, channel=channel) for _ in range(30))
        return " ".join(set(await asyncio.gather(*sent)))


async def many_completions(rig):
    """Each is within the limit of one, and the provider holds on to those that reach it."""
    rig.provider.always(Reply([gate := threading.Event(), "Hi"]))
    content = b'{"model": "lab/vast", "messages": [{"role": "user", "content": "%s"}]}' % (b"a" * 3 * MIB)
    calls = [asyncio.create_task(body("/v1/chat/completions", lambda: content, rig)) for _ in range(100)]
    first = await next(asyncio.as_completed(calls))
    gate.set()
    assert {answer[:3] for answer in await asyncio.gather(*calls)} == {"200", "429"}
    return first


async def past_rate(setting, count, attempt, rig):
    rig.configure(f"[limits]\n{setting}_per_minute = 5")
    # As a proxy on loopback would name it. Nothing is sent there.
    address = {"X-Forwarded-For": f"2001:db8:{secrets.token_hex(2)}:{secrets.token_hex(2)}::"}
    return [await attempt(rig, address) for _ in range(count)][-1]


RATES = [
    ("HTTP", "requests", lambda rig, _: rig.over_http("GetIdentity", {})),
    ("gRPC", "requests", lambda rig, _: rig.over_grpc("GetIdentity", {})),
    ("HTTP", "sign_ins", lambda rig, at: rig.http("POST", "/v1/auth/sign-in", json={"code": "a"}, headers=at)),
    ("HTTP", "bad_tokens", lambda rig, at: rig.http("GET", "/v1/me", headers={"Authorization": "Bearer a", **at})),
]
CASES = [
    *(
        Case(f"HTTP {path}: {size:,} bytes, {send.__name__}", f"413 .*{most >> 20} MiB", partial(send, path, size))
        for path, most in BODIES
        for size in (most + 1, 8 * GIB)
        for send in (declared, undeclared)
    ),
    *(
        case
        for path, _ in BODIES[1:4]
        for case in (
            *(
                Case(f"HTTP {path}: {n:,} levels", "100 deep", partial(body, path, lambda n=n: "[" * n + "]" * n))
                for n in (101, 400_000)
            ),
            *(
                Case(f"HTTP {path}: {n:,} values", "500,000", partial(body, path, lambda n=n: f"[{'0,' * n}0]"))
                for n in (500_000, 2_000_000)
            ),
        )
    ),
    Case("HTTP: 30 MiB of empty strings", "500,000", partial(body, "/v1/runs", lambda: b"[" + b'"",' * 10 * MIB)),
    Case("HTTP: a body that expands to 2 GiB", "^400 .*not JSON", compressed_body),
    Case(
        "HTTP: a URL of 16 KiB and 1", "414 .*16 KiB", lambda rig: raw(rig, f"GET /{'a' * 16 * KIB} HTTP/1.1\r\n\r\n")
    ),
    Case("HTTP: an endless URL", "414 .*16 KiB", partial(endless_head, "GET /")),
    Case("HTTP: an endless header", "431 .*64 KiB", partial(endless_head, "GET / HTTP/1.1\r\na: ")),
    *(
        Case(f"OpenAI: {n:,} messages", "20,?000", partial(chat, lambda n=n: {"messages": [HELLO] * n}))
        for n in (20_001, 150_000)
    ),
    *(
        Case(f"OpenAI: {n:,} tools", "1,?000", partial(chat, lambda n=n: {"tools": [{"function": {"name": "a"}}] * n}))
        for n in (1001, 100_000)
    ),
    Case("OpenAI: 300 MiB of calls at once", "^429 Retry-After .*limits.open_requests_mb", many_completions),
    Case("gRPC: a message of 4 MiB and 1", "^RESOURCE_EXHAUSTED .*4 MiB", partial(message, 4 * MIB)),
    Case("gRPC: a message of 256 MiB", "^RESOURCE_EXHAUSTED .*(32 MiB|33554432)", partial(message, 256 * MIB)),
    Case("gRPC: 900 MiB of messages at once", "^RESOURCE_EXHAUSTED ", many_messages),
    *(
        Case(f"gRPC {path}: a message that expands to 256 MiB", "larger than max", partial(compressed_message, path))
        for path in (RPCS["GetRun"].grpc_path, "/grpc.health.v1.Health/Check")
    ),
    *(Case(f"gRPC: {n:,} bytes of metadata", "65536", partial(metadata, n)) for n in (64 * KIB, 8 * MIB)),
    *(Case(f"gRPC: {n:,} values", "500,000", partial(empty_images, n)) for n in (500_001, 11_000_000)),
    *(
        Case(
            f"{way}: {count} {setting} at a rate of 5",
            f"Retry-After .* 5 a minute .limits.{setting}_per_minute",
            partial(past_rate, setting, count, attempt),
        )
        for way, setting, attempt in RATES
        for count in (6, 300)
    ),
]
