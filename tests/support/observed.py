"""A provider that no other test has called, and what scientia-atlas makes of the calls to it."""

import secrets
from contextlib import contextmanager

from tests.support.offers import eventually
from tests.support.provider import Provider

KEY = "sk-observed-4f1c9a7be2d05583"


@contextmanager
def fresh_endpoint(stack, config_file):
    with Provider() as endpoint:
        name = f"seen{secrets.token_hex(3)}"
        endpoint.model = f"{name}/m"
        (key := stack.home / "keys" / name.upper()).parent.mkdir(exist_ok=True)
        key.write_text(KEY)
        config_file.write_text(
            config_file.read_text()
            + f"""
            [[providers]]
            name = "{name}"
            dialect = "openai-chat"
            base_url = "{endpoint.url}"
            api_key_env = "{key.name}"
            locality = "local"
            overlay = false
            models = [{{ id = "m" }}]
            """
        )
        try:
            yield endpoint
        finally:
            key.unlink()


async def ask(user, endpoint, text="Hello.", expect=200, **fields):
    messages = [{"role": "user", "content": text}]
    return await user.post("/v1/chat/completions", expect=expect, model=endpoint.model, messages=messages, **fields)


async def observed(user, endpoint, count):
    """Oldest first, once there are that many."""

    async def look():
        found = (await user.get("/v1/atlas/observations", model=endpoint.model, limit=500))["observations"]
        return len(found) >= count and found[::-1]

    return await eventually(look)


async def traits(user, endpoint):
    profiles = (await user.get("/v1/atlas/profiles", model=endpoint.model))["profiles"]
    return {each["trait"]: each for each in profiles}
