"""One more replica of a stack's gateway."""

import subprocess
import sys
import time
from contextlib import contextmanager

from terret.foundation import wiring
from terret.launcher.ports import Ports, is_listening


@contextmanager
def second_gateway(stack):
    """Gives its URL and its gRPC address."""
    with Ports() as ports:
        http, grpc = ports.reserve(), ports.reserve()
        own = {
            wiring.OWNER_TOKEN: stack.token,
            wiring.HTTP_ADDRESS: f"127.0.0.1:{http}",
            wiring.address_variable("gateway"): f"127.0.0.1:{grpc}",
        }
        with subprocess.Popen(
            [sys.executable, "-m", "terret.gateway"], env=stack.env | stack.wiring() | own
        ) as process:
            try:
                while not is_listening(grpc):
                    assert process.poll() is None
                    time.sleep(0.05)
                yield f"http://127.0.0.1:{http}", f"127.0.0.1:{grpc}"
            finally:
                process.terminate()
