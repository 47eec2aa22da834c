"""A service's first import, which takes two fifths off the time of the others."""

import gc
import sys
from importlib import import_module

# Imports make little garbage, yet would set off hundreds of collections. `run_service` lowers this again.
gc.set_threshold(200_000)

# Each loads a large package, where it is installed, for a feature that no service uses: WebSockets, and colour.
for _library, _extra in ("nats", "aiohttp"), ("structlog", "rich"):
    if _extra not in sys.modules:
        sys.modules[_extra] = None  # type: ignore[assignment]
        import_module(_library)
        del sys.modules[_extra]
