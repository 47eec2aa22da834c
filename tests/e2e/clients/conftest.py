import grpc
import pytest

from terret.foundation.api import RPC_FOR


@pytest.fixture
def limit(config_file):
    original = config_file.read_text()
    return lambda line: config_file.write_text(f"{original}\n[limits]\n{line}\n")


@pytest.fixture
async def over_grpc(stack):
    """Sends a request, or bytes in its place, and gives the status, its text and the trailers."""
    async with grpc.aio.insecure_channel(stack.wiring()["TERRET_GATEWAY_ADDRESS"]) as channel:

        async def send(request, token, *metadata, data=None):
            method = channel.unary_stream(RPC_FOR[type(request)].grpc_path)
            sent = method(
                data or request.SerializeToString(), metadata=[("authorization", f"Bearer {token}"), *metadata]
            )
            return (await sent.code()).name, await sent.details(), dict(tuple(await sent.trailing_metadata()))

        yield send
