"""Retries, and what the user is told when they do not help."""

import threading
import time
from email.utils import formatdate

import pytest

from terret.foundation.errors import Kind
from terret.foundation.keys import store_key
from terret.router.failures import retry_after
from tests.support.model_server import ndjson, ollama_reply, refusal, shown, unserved_socket
from tests.support.provider import Raw, chunk, sse

PARTIAL = sse(chunk({"content": "Half an"}))
KEY = "sk-test-4f9c2a7e1b"

PASSING = {
    **{str(status): refusal(status, "Not now") for status in (408, 409, 429, 500, 502, 503, 529)},
    "a proxy's page": Raw([b"<html>Bad gateway</html>"], 502, {"Content-Type": "text/html"}),
    "an empty body": Raw([]),
    "nothing but [DONE]": Raw([sse("[DONE]")]),
    "ends early": Raw([PARTIAL]),
    "ends inside an event": Raw([PARTIAL, PARTIAL[:20]]),
    "shorter than its length": Raw([PARTIAL], headers={"Content-Length": "9999", "Connection": "close"}),
    "not JSON": Raw([PARTIAL, sse("<garbage>"), sse("[DONE]")]),
    "another shape": Raw([PARTIAL, sse(chunk({"content": 5}, "stop"))]),
    "an error event": Raw([PARTIAL, b"event: error\ndata: overloaded\n\n", sse("[DONE]")]),
    "finish_reason error": Raw([PARTIAL, sse(chunk({}, "error")), sse("[DONE]")]),
    "an error after the finish": Raw([PARTIAL, sse(chunk({}, "stop")), sse({"error": {"code": 502}})]),
    "a tokens-a-minute limit": refusal(429, "Request too large: reduce the length of the messages"),
    "stalls": Raw([PARTIAL, b": still here\n\n", threading.Event()]),
}


@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
async def test_a_passing_fault_is_retried_behind_a_retry_part(start, server, lab, fault):
    server.script(fault, "Whole.")
    rig = await start(lab(timeout_seconds=1.0))

    parts = await rig.generate()

    [retry] = parts.of("retry")
    assert "Trying again" in retry.text
    assert retry.HasField("usage") == (PARTIAL in fault.body)
    assert [part.WhichOneof("part") for part in parts[-3:]] == ["retry", "text", "reply"]
    assert parts.reply.message.text == "Whole."
    assert server.bodies[0] == server.bodies[1]
    assert [row["outcome"] for row in await rig.calls()] == ["failed", "ok"]


@pytest.mark.parametrize(
    "words", ["Streaming is not supported", "Your organization must be verified to stream this model"]
)
async def test_a_provider_that_refuses_to_stream_is_asked_for_a_whole_reply(start, server, lab, words):
    whole = b'{"choices": [{"message": {"content": "Whole."}, "finish_reason": "stop"}]}'
    server.always(lambda body: refusal(400, words) if body["stream"] or "stream_options" in body else Raw([whole]))

    parts = await (await start(lab())).generate()

    assert (parts.of("text"), parts.reply.message.text) == (["Whole."], "Whole.")


async def test_a_stream_that_always_ends_early_is_never_an_answer(start, server, lab):
    server.script(*[Raw([PARTIAL])] * 9)
    parts = await (await start(lab())).generate()
    assert (parts.error.kind, parts.of("reply"), len(server.requests)) == (Kind.PROVIDER, [], 4)
    assert "ended before the reply did" in parts.error.message


@pytest.mark.parametrize("end", [[], [{"error": "an error was encountered while running the model"}]])
async def test_ollama_must_say_done(start, server, ollama, end):
    server.pulled = {"m:latest": shown()}
    server.script(ndjson({"message": {"content": "Half"}, "done": False}, *end), ollama_reply("Whole."))
    parts = await (await start(ollama())).generate()
    assert (len(parts.of("retry")), parts.reply.message.text) == (1, "Whole.")


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        (refusal(401, "No"), Kind.PROVIDER, "set this provider's api_key_env"),
        (refusal(402, "Pay"), Kind.PROVIDER, "Add credit"),
        (refusal(429, "insufficient_quota"), Kind.PROVIDER, "Add credit"),
        (refusal(404, "model 'm' not found"), Kind.PROVIDER, "Check the id 'm'"),
        (Raw([b"404 page not found"], 404), Kind.PROVIDER, "usually ends in /v1"),
        (Raw([b"<html>"], 200, {"Content-Type": "text/html"}), Kind.PROVIDER, "Check its base_url"),
        (refusal(400, "m does not support tools"), Kind.PROVIDER, "tools = false"),
        (refusal(400, "odd \ud800 \x1b[2J\0" + "x" * 5000), Kind.PROVIDER, "odd \ufffd [2Jxxx"),
        (refusal(429, "Slow down", Retry_After="50000"), Kind.PROVIDER, "a wait of 14 hours"),
        (refusal(400, "the input length exceeds the context length"), Kind.CONTEXT_FULL, "larger context"),
        (refusal(500, "the request exceeds the available context size"), Kind.CONTEXT_FULL, "larger context"),
        (refusal(400, "prompt is too long: 210000 tokens > 200000 maximum"), Kind.CONTEXT_FULL, "210000"),
        (Raw([sse({"error": {"code": "context_length_exceeded"}})]), Kind.CONTEXT_FULL, "larger context"),
    ],
)
async def test_a_lasting_fault_fails_at_once_with_its_fix(start, server, lab, fault, kind, words):
    server.script(fault, "Unreached.")
    parts = await (await start(lab())).generate()
    assert (parts.error.kind, list(parts), len(server.requests)) == (kind, [], 1)
    assert words in parts.error.message
    assert len(parts.error.message.encode()) < 1000


async def test_a_server_that_is_not_running_is_named(start, lab):
    with unserved_socket() as held:
        address = f"127.0.0.1:{held.getsockname()[1]}/v1"
        parts = await (await start(lab(base_url=f"http://me:hunter2@{address}"))).generate()
    assert parts.error.kind is Kind.PROVIDER
    assert f"connection refused. Check that its server is running at http://{address}," in parts.error.message


async def test_retry_after_is_waited_out(start, server, lab):
    asked = []

    def noting(step):
        return lambda _: asked.append(time.monotonic()) or step

    server.script(noting(refusal(429, "Slow down", Retry_After="0.5")), noting("Done."))
    parts = await (await start(lab())).generate()
    assert "Trying again in 0.5 s" in parts.of("retry")[0].text
    assert asked[1] - asked[0] >= 0.49


def test_the_forms_of_retry_after():
    assert retry_after({"retry-after": "7"}) == 7
    assert retry_after({"retry-after": "7", "retry-after-ms": "250"}) == 0.25
    assert retry_after({"retry-after": formatdate(time.time() + 3000, usegmt=True)}) == pytest.approx(3000, abs=60)
    assert retry_after({"retry-after": formatdate(0, usegmt=True)}) == 0
    for nonsense in "", "soon", "-3", "nan", "inf", "1 Jan 99999999999 00:00:00 GMT":
        assert retry_after({"retry-after": nonsense}) is None


async def test_an_echoed_key_is_never_shown(start, server, lab, monkeypatch, capsys):
    monkeypatch.setenv("ROUTER_TEST_KEY", f" {KEY}\n")
    server.script(refusal(500, f"{'x' * 590} {KEY}"), refusal(401, f"Bad key {KEY}, or sk-te****7e1b"))
    rig = await start(lab(api_key_env="ROUTER_TEST_KEY"))

    parts = await rig.generate()

    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    told = f"{parts} {parts.error.message} {await rig.list()} {capsys.readouterr()}"
    assert "Bad key [key], or [key]. Set ROUTER_TEST_KEY" in told
    assert "sk-te" not in told


async def test_a_key_stored_later_is_used_without_a_restart(start, server, lab):
    server.script(refusal(401, "No"), "Done.")
    rig = await start(lab(api_key_env="ROUTER_TEST_KEY"))
    assert "ROUTER_TEST_KEY is not set" in (await rig.generate()).error.message
    assert server.seen == []

    store_key("ROUTER_TEST_KEY", "wrong")
    assert "refused the API key" in (await rig.generate()).error.message
    store_key("ROUTER_TEST_KEY", KEY)
    assert (await rig.generate()).reply.message.text == "Done."
    assert server.headers[-1]["Authorization"] == f"Bearer {KEY}"


async def test_a_redirect_is_not_followed(start, server, other, lab):
    server.script(Raw([], 307, {"Location": f"{other.url}/chat/completions"}))
    parts = await (await start(lab())).generate()
    assert "redirects are not followed" in parts.error.message
    assert other.seen == []


async def test_only_a_cloud_host_goes_through_the_proxy(start, server, other, lab, monkeypatch):
    monkeypatch.setenv("http_proxy", other.root)
    monkeypatch.setenv("no_proxy", "")
    other.script("Through the proxy.")
    server.script("Direct.")
    rig = await start(lab(), lab(name="far", base_url="http://provider.invalid/v1"))
    assert (await rig.generate("far/m")).reply.message.text == "Through the proxy."
    assert other.headers[0]["Host"] == "provider.invalid"
    assert (await rig.generate("lab/m")).reply.message.text == "Direct."


async def test_a_route_that_is_not_implemented_is_not_tried_again(start, server, lab):
    server.script(*[refusal(501, "Not Implemented")] * 4)
    parts = await (await start(lab())).generate()
    assert "Check its base_url" in parts.error.message and len(server.requests) == 1
