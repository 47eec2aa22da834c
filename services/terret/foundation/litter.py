"""Frees large requests that have failed.

A traceback keeps a failed request in a reference cycle. The collector counts objects, however large they are, so it
would let hundreds of megabytes of these pile up.
"""

import gc

_LARGE_BYTES = 2 << 20
_SWEEP_BYTES = 16 << 20
_since_sweep = 0


def make_room(size: int) -> None:
    """Call it before a request of this size is parsed."""
    global _since_sweep
    if size > _LARGE_BYTES and (_since_sweep := _since_sweep + size) >= _SWEEP_BYTES:
        _since_sweep = 0
        gc.collect()
