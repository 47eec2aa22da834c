"""The OpenAI routes, through the official client."""

import asyncio
import base64
import json
import threading

import openai
import pytest
from pydantic import BaseModel

from tests.support.provider import Provider, Raw, Reply, call, chunk, sse
from tests.support.stack import Stack

HELLO = [{"role": "user", "content": "Hello."}]
HARD = [{"role": "user", "content": "Design a lock-free queue and prove that it is linearizable."}]
CLOCK = [{"type": "function", "function": {"name": "clock", "parameters": {"type": "object", "properties": {}}}}]
DOWN = Raw([b'{"error": {"message": "it is down"}}'], 500, {"Content-Type": "application/json"})
BROKEN = Raw([sse(chunk({"content": "Half a"})), 0.1, sse({"error": {"message": "it is down", "code": 500}})])


def connect(stack, token=None):
    return openai.AsyncOpenAI(base_url=f"{stack.url}/v1", api_key=token or stack.token, max_retries=0)


@pytest.fixture
async def client(stack):
    async with connect(stack) as client:
        yield client


async def test_a_reply(client, provider):
    provider.script(Reply("Good day.", reasoning="A greeting.", usage=(1000, 100)))
    messages = [{"role": "developer", "content": "Be brief."}, *HELLO]

    done = await client.chat.completions.create(
        model="lab/coder", messages=messages, temperature=0, max_tokens=50, stop="END", user="anyone"
    )

    (choice,) = done.choices
    assert (done.model, choice.message.content, choice.finish_reason) == ("lab/coder", "Good day.", "stop")
    assert choice.message.reasoning_content == "A greeting."
    assert (done.usage.total_tokens, done.terret["cost_usd"]) == (1100, pytest.approx(0.002))
    (sent,) = provider.requests
    assert [(m["role"], m["content"]) for m in sent["messages"]] == [("system", "Be brief."), ("user", "Hello.")]
    assert (sent["temperature"], sent["stop"]) == (0, ["END"])
    assert sent.get("max_tokens", sent.get("max_completion_tokens")) == 50


async def test_a_streamed_tool_loop_gives_the_model_its_signature_back(client, provider):
    signed = call("clock", "") | {"extra_content": {"google": {"thought_signature": "S1"}}}
    provider.script(Reply(["Let me ", 0.05, "look."], [signed]), "Noon.")

    options = {"model": "coder", "tools": CLOCK, "stream_options": {"include_usage": True}}
    async with client.chat.completions.stream(messages=HELLO, **options) as stream:
        pieces = [event.delta async for event in stream if event.type == "content.delta"]
        first = await stream.get_final_completion()
    said = first.choices[0].message
    (made,) = said.tool_calls
    plain = {"id": made.id, "type": "function", "function": {"name": "clock", "arguments": made.function.arguments}}
    history = [
        *HELLO,
        {"role": "assistant", "content": said.content, "tool_calls": [plain]},
        {"role": "tool", "tool_call_id": made.id, "content": "12:00"},
    ]
    second = await client.chat.completions.create(model="coder", messages=history, tools=CLOCK)

    assert (pieces, first.choices[0].finish_reason) == (["Let me ", "look."], "tool_calls")
    assert (made.function.arguments, first.usage.total_tokens) == ("{}", 110)
    assert second.choices[0].message.content == "Noon."
    assert provider.results() == ["12:00"]
    assert provider.requests[1]["messages"][1]["tool_calls"][0]["extra_content"] == signed["extra_content"]


async def test_schema_output_and_an_image(client, provider):
    class Colour(BaseModel):
        name: str

    provider.script('{"name": "red"}')
    url = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n picture").decode()
    content = [{"type": "text", "text": "Which colour?"}, {"type": "image_url", "image_url": {"url": url}}]

    done = await client.chat.completions.parse(
        model="coder", messages=[{"role": "user", "content": content}], response_format=Colour
    )

    assert done.choices[0].message.parsed == Colour(name="red")
    (sent,) = provider.requests
    assert sent["response_format"]["json_schema"]["schema"]["required"] == ["name"]
    assert url in json.dumps(sent["messages"])


async def test_a_model_without_native_tools_streams_json_output(client, provider):
    provider.script('{"name": "red"}')

    stream = await client.chat.completions.create(
        model="plain", messages=HELLO, tools=CLOCK, response_format={"type": "json_object"}, stream=True
    )

    assert json.loads("".join([part.choices[0].delta.content or "" async for part in stream])) == {"name": "red"}


async def test_models(client):
    names = [model.id async for model in client.models.list()]

    assert {"auto", "auto:local", "lab/coder", "far/big"} <= set(names)
    assert (await client.models.retrieve("lab/coder")).owned_by == "lab"
    with pytest.raises(openai.NotFoundError):
        await client.models.retrieve("lab/none")


async def test_a_stream_that_breaks_ends_with_an_error_and_a_whole_reply_is_tried_again(client, provider):
    provider.script(BROKEN, BROKEN, "Whole.")
    text = ""

    with pytest.raises(openai.APIError, match="it is down"):
        async for part in await client.chat.completions.create(model="coder", messages=HELLO, stream=True):
            text += part.choices[0].delta.content
            assert part.choices[0].finish_reason is None
    done = await client.chat.completions.create(model="coder", messages=HELLO)

    assert (text, done.choices[0].message.content) == ("Half a", "Whole.")


async def test_a_failure_before_the_first_token_is_a_status(client, provider):
    provider.script(Raw([b'{"error": {"code": "context_length_exceeded"}}'], 400, DOWN.headers))

    with pytest.raises(openai.BadRequestError) as refused:
        await client.chat.completions.create(model="coder", messages=HELLO, stream=True)

    assert refused.value.code == "context_length_exceeded"


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_cancels_the_providers_call(user, provider, stream):
    asked = threading.Event()
    provider.script(lambda _: asked.set() or Reply([threading.Event()]))

    async def ask():
        body = {"model": "coder", "messages": HELLO, "stream": stream}
        async with user.http.post("/v1/chat/completions", json=body) as response:
            # The model has said nothing yet.
            assert await response.content.readline() == b": alive\n"
            response.close()

    asking = asyncio.create_task(ask())
    assert await asyncio.to_thread(asked.wait, 20)
    await asking if stream else asking.cancel()

    assert await asyncio.to_thread(provider.hung_up.wait, 20)


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"messages": []}, 400, "messages: List should have at least 1"),
        ({"messages": [{"role": "tool", "tool_call_id": "x", "content": ""}]}, 400, "messages[0].tool_call_id"),
        ({"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]}, 400, "messages[0].content[0].type"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": "a.png"}]}]}, 400, "data: URL"),
        ({"n": 2}, 400, "n: Input should be 1"),
        ({"logprobs": True}, 400, "logprobs is not supported"),
        ({"tool_choice": "required"}, 400, "there are no tools"),
        ({"response_format": {"type": "json_schema"}}, 400, "json_schema is missing"),
        ({"model": "lab/codr"}, 404, "lab/coder"),
    ],
)
async def test_a_wrong_request_is_named(user, provider, change, status, words):
    body = {"model": "coder", "messages": HELLO} | change

    refusal = await user.request("POST", "/v1/chat/completions", status, json=body)

    assert words in refusal["error"]["message"]
    assert not provider.requests


async def test_a_call_needs_a_members_token(stack, add_user, provider):
    async with connect(stack, "wrong") as stranger:
        with pytest.raises(openai.AuthenticationError):
            await stranger.models.list()
    viewer = await add_user("viewer")
    await viewer.post("/v1/chat/completions", expect=403, model="coder", messages=HELLO)

    assert not provider.requests


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Provider() as near, Provider() as far:
        config = f"""
            [privacy]
            patterns = ["PRIVATE-[0-9]+"]
            [[providers]]
            name = "near"
            dialect = "openai-chat"
            base_url = "{near.url}"
            locality = "local"
            models = [{{id = "small", strength = 0.35}}]
            [[providers]]
            name = "far"
            dialect = "openai-chat"
            base_url = "{far.url}"
            models = [{{id = "strong", strength = 0.95, input_price = 3.0, output_price = 15.0}}]
        """
        with Stack(tmp_path_factory.mktemp("openai") / "home", config) as stack:
            yield stack, near, far


@pytest.fixture
async def ask(pair):
    stack, near, far = pair
    near.always("From near.")
    far.always("From far.")
    async with connect(stack) as client:
        yield lambda messages, model="auto", **rest: client.chat.completions.create(
            model=model, messages=messages, **rest
        )


async def test_auto_follows_the_task_and_its_follow_ups(ask):
    go_on = {"role": "user", "content": "go on"}

    assert (await ask(HELLO)).model == "near/small"
    assert (await ask(HARD)).model == "far/strong"
    for said in "From far.", "A reply that the router never saw.":
        assert (await ask([*HARD, {"role": "assistant", "content": said}, go_on])).model == "far/strong"
    assert (await ask(HARD, "auto:local")).model == "near/small"


async def test_private_text_anywhere_keeps_the_call_local(ask, pair):
    _, near, far = pair
    far.script()
    made = call("clock")
    history = [
        *HELLO,
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": made["id"], "content": "PRIVATE-7731"},
        *HARD,
    ]

    reply = await ask(history)
    assert reply.model == "near/small" and "privacy.patterns" in reply.terret["reason"]
    with pytest.raises(openai.PermissionDeniedError, match=r"privacy\.patterns"):
        await ask(history, "far/strong")
    near.always(Raw([b'{"error": {"message": "no"}}'], 400, DOWN.headers))
    with pytest.raises(openai.InternalServerError, match="local-only"):
        await ask(history)
    assert not far.requests


async def test_a_budget_holds(ask, pair):
    stack, _, far = pair
    far.script()
    file = stack.home / "config.toml"
    before = file.read_text()
    file.write_text(f"{before}\n[budget]\ndaily_usd = 0.000001\n")
    try:
        with pytest.raises(openai.APIStatusError) as refused:
            await ask(HARD, "far/strong")
    finally:
        file.write_text(before)

    assert (refused.value.status_code, refused.value.code, far.requests) == (402, "insufficient_quota", [])


async def test_another_model_takes_over_before_the_first_token(ask, pair):
    pair[2].always(Raw([sse(chunk({"role": "assistant"})), sse({"error": {"code": 429}})]))

    parts = [part async for part in await ask(HARD, stream=True)]

    assert {part.model for part in parts} == {"near/small"}
    assert "".join(part.choices[0].delta.content or "" for part in parts) == "From near."
    assert "far/strong was passed over" in parts[-1].terret["warnings"][0]
