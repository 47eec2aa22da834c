"""What an MCP server sends, with broken characters, and cut anywhere."""

import asyncio
import json

from hypothesis import given
from hypothesis import strategies as st

from terret.agent_runtime.mcp.framing import mended_body, message_in
from tests.support.fuzzing import as_unicode, broken_texts, cut, examples, sizes


def answer(text):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"text": text}}).encode()


@examples(50)
@given(broken_texts, st.sampled_from([b"", b"\xef\xbb\xbf"]), st.sampled_from([b"\n", b"\r\n"]))
def test_a_broken_character_does_not_lose_the_message(text, mark, ending):
    line = mark + answer(f"@{text}").replace(b"@", b"\xe9") + ending
    assert message_in(line).result == {"text": f"\ufffd{as_unicode(text)}"}


@examples(30)
@given(st.binary())
def test_what_is_no_message_is_passed_over(line):
    assert message_in(line) is None and message_in(b"[" * 5000 + line) is None


@examples(40)
@given(st.lists(broken_texts, min_size=1, max_size=3), st.sampled_from([b"\n", b"\r\n", b"\r"]), sizes)
def test_a_body_is_mended_alike_wherever_it_is_cut(texts, ending, sizes):
    body = ending.join(answer(f"@{text}").replace(b"@", "😀".encode()) for text in texts)

    async def pieces():
        for piece in cut(body, sizes):
            yield piece

    async def read():
        return b"".join([piece async for piece in mended_body(pieces())])

    found = [json.loads(line)["result"]["text"] for line in asyncio.run(read()).split(ending)]
    assert found == [f"😀{as_unicode(text)}" for text in texts]
