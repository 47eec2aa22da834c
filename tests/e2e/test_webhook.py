"""The webhook, against a chat server of the test's own."""

import asyncio
import base64
import hmac
import json
import os
import signal

import pytest
from aiohttp import web

from terret.approval.webhook_message import about_request, signature
from terret.foundation.following import looks
from terret.v1.approvals_pb2 import Approval, Assessment, Intent

KEY = os.urandom(32)
PATH = "/hooks/secret-part"


class Chat:
    def __init__(self):
        self.status, self.posts = 200, asyncio.Queue()
        self.answering = asyncio.Event()
        self.answering.set()

    async def receive(self, request):
        status = self.status
        self.posts.put_nowait((request.headers, await request.read()))
        await self.answering.wait()
        return web.Response(status=status, text=f"no {request.path}")

    async def next(self):
        """Checks the signature, and gives the message's id and body."""
        headers, body = await asyncio.wait_for(self.posts.get(), 45)
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        assert headers["webhook-signature"] == f"v1,{base64.b64encode(hmac.digest(KEY, signed, 'sha256')).decode()}"
        return headers["webhook-id"], json.loads(body)


@pytest.fixture
async def chat(stack):
    chat, app, keys = Chat(), web.Application(), stack.home / "keys"
    app.router.add_post(PATH, chat.receive)
    await (runner := web.AppRunner(app, shutdown_timeout=0.1, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    keys.mkdir(exist_ok=True)
    (keys / "TERRET_WEBHOOK_URL").write_text(f"http://127.0.0.1:{runner.addresses[0][1]}{PATH}\n")
    (keys / "TERRET_WEBHOOK_SECRET").write_text(f"whsec_{base64.b64encode(KEY).decode()}\n")
    yield chat
    for file in keys.glob("TERRET_WEBHOOK_*"):
        file.unlink()
    await runner.cleanup()


async def state_once(admin, holds):
    async for _ in looks(20):
        if holds(state := await admin.get("/v1/webhook")):
            return state
    raise AssertionError(state)


async def test_the_chat_is_told_who_waits_and_no_more(stack, team, chat, config_file):
    await team.rule("ask", "touch *", approvers=2)
    await team.ask("mkdir mine")
    asked, _ = await team.ask("touch unreleased-product")
    _, body = await chat.next()
    assert body["text"] == body["content"]
    assert f"`{team.requester.name}` waits for two approvers" in body["text"]
    assert body["text"].endswith(f" {stack.url}/approvals/{asked['approval_id']}")
    assert "unreleased" not in json.dumps(body)

    config_file.write_text(f"{config_file.read_text()}\n[webhook]\nshow_calls = true\nown_requests = true\n")
    await team.ask("touch unreleased-product")
    assert "```\ntouch unreleased-product\n```" in (await chat.next())[1]["text"]
    for command, fields in ("touch unreleased-product", {"local_only": True}), ("mkdir unreleased-product", {}):
        asked, _ = await team.ask(command, **fields)
        _, body = await chat.next()
        assert body["data"]["approval_id"] == asked["approval_id"]
        assert not any(word in json.dumps(body) for word in ("unreleased", "touch"))


async def test_a_failure_is_shown_and_tried_again_until_the_request_is_decided(stack, team, chat):
    await team.rule("ask", "touch *", approvers=1)
    chat.status = 404
    chat.answering.clear()
    decided, url = await team.ask("touch decided")
    await chat.next()
    # The chat has not answered yet, and the run does not wait for it.
    await team.admin.post(f"{url}/approve")
    assert (await team.requester.finish(decided, approve=None)).results == ["ok"]
    chat.answering.set()

    waiting, _ = await team.ask("touch waiting")
    first_try, _ = await chat.next()
    state = await state_once(team.admin, lambda state: state["problem"])
    assert (state["unsent"], "status 404" in state["problem"], "secret-part" in str(state)) == (1, True, False)
    chat.status = 200
    await state_once(team.admin, lambda state: not (state["unsent"] or state["problem"]))
    tries = [await chat.next() for _ in range(chat.posts.qsize())]
    assert {(name, body["data"]["approval_id"]) for name, body in tries} == {(first_try, waiting["approval_id"])}

    assert not (await team.admin.post("/v1/webhook/test"))["problem"]
    assert (await chat.next())[1]["event"] == "webhook.test"
    (stack.home / "keys/TERRET_WEBHOOK_SECRET").write_text("hunter2")
    assert "Nothing is sent unsigned" in str(await team.admin.post("/v1/webhook/test", 409))
    assert "secret-part" not in (stack.home / "logs/approval.log").read_text()


@pytest.mark.slow
async def test_a_message_outlasts_the_service_that_was_sending_it(stack, team, chat):
    await team.rule("ask", "touch *", approvers=1)
    chat.answering.clear()
    await team.ask("touch waiting")
    first_try, _ = await chat.next()
    os.kill(stack.pid("approval"), signal.SIGKILL)
    chat.answering.set()
    assert (await chat.next())[0] == first_try


def test_the_signature_is_that_of_the_standards_own_example():
    key, body = base64.b64decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"), b'{"test": 2432232314}'
    expected = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
    assert signature(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body) == expected


def test_what_a_model_wrote_stays_text():
    command = "echo ```\n@everyone <!channel> &lt; [here](https://elsewhere.example) \u202e" + "\U0001f600" * 5000
    request = Approval(intent=Intent(command=command), assessment=Assessment(approvers=1), team_rule="\U0001f600" * 900)
    body = json.loads(about_request(request, base_url="https://terret.example", local_only=False, show_call=True))
    quoted = body["text"].split("```")[3].strip("\n")
    assert (body["text"].count("```"), quoted[:5], body["data"]["call"]) == (4, "echo ", command)
    assert not any(mark in quoted for mark in (*"\n`@<>&\u202e", "://", ".example"))
    assert len(body["content"].encode("utf-16-le")) // 2 <= 2000
    assert "It goes on." in body["text"]
