"""What the readers of JSON Lines files share."""

from typing import Any

import orjson


def read_object(line: str, example: str) -> dict[str, Any]:
    """The ValueError's message is for the user."""
    try:
        row = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"It is not JSON ({error.msg}, column {error.colno}). Put one object on each line.") from None
    if not isinstance(row, dict):
        raise ValueError(f"It must be one object, like {example}")
    return row
