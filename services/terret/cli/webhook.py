"""What `terret webhook` does."""

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_fields, print_json
from terret.cli.text import count, one_line
from terret.foundation.errors import Kind, TerretError
from terret.v1.webhook_pb2 import GetWebhookRequest, TestWebhookRequest, Webhook


async def status(as_json: bool) -> int:
    async with connect() as client:
        state = await client.call(GetWebhookRequest(), Webhook)
    if as_json:
        print_json(state)
    elif not state.on:
        print(one_line(state.problem))
    else:
        print_fields(
            {
                "State": "failing" if state.problem else "on",
                "Host": state.host,
                "Problem": state.problem,
                "Last delivered": local_time(state.delivered_at),
                "Last failed": local_time(state.failed_at),
                "Unsent": count(state.unsent, "request"),
                "Next try": local_time(state.next_try_at),
            }
        )
    return int(state.on and bool(state.problem))


async def test() -> None:
    async with connect() as client:
        state = await client.call(TestWebhookRequest(), Webhook)
    if state.problem:
        raise TerretError(Kind.CONFLICT, f"The test did not arrive. {state.problem}")
    print(one_line(f"{state.host} took the test message."))
