"""The few ways in which a request can fail, and how each looks on the wire."""

import logging
from enum import Enum

# The `retry_after` of a server that is full or too slow, and cannot know for how long.
BUSY_SECONDS = 5


class Kind(Enum):
    """Each kind with its gRPC code, HTTP status, whether to try again, and log level."""

    INVALID = ("INVALID_ARGUMENT", 400, False, logging.INFO)
    UNAUTHENTICATED = ("UNAUTHENTICATED", 401, False, logging.INFO)
    FORBIDDEN = ("PERMISSION_DENIED", 403, False, logging.INFO)
    NOT_FOUND = ("NOT_FOUND", 404, False, logging.INFO)
    CONFLICT = ("FAILED_PRECONDITION", 409, False, logging.INFO)
    TOO_LARGE = ("RESOURCE_EXHAUSTED", 413, False, logging.INFO)
    CONTEXT_FULL = ("OUT_OF_RANGE", 422, False, logging.INFO)
    # A budget has no room for the call.
    OVER_BUDGET = ("RESOURCE_EXHAUSTED", 402, False, logging.INFO)
    # Too many requests, streams or runs. Refusing must cost next to nothing, so it is not logged.
    RATE_LIMITED = ("RESOURCE_EXHAUSTED", 429, False, logging.DEBUG)
    # A model provider failed, after the router's own retries.
    PROVIDER = ("ABORTED", 502, False, logging.WARNING)
    # A part of Terret is down.
    UNAVAILABLE = ("UNAVAILABLE", 503, True, logging.WARNING)
    INTERNAL = ("INTERNAL", 500, False, logging.ERROR)

    def __init__(self, grpc_code: str, http_status: int, retryable: bool, log_level: int) -> None:
        self.grpc_code = grpc_code
        self.http_status = http_status
        self.retryable = retryable
        self.log_level = log_level


class TerretError(Exception):
    """A failure whose message is fit to show: it names the cause and, where there is one, the fix."""

    def __init__(self, kind: Kind, message: str, retry_after: int = 0) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        # The seconds after which the same request may succeed, where that is known.
        self.retry_after = retry_after
