"""Checks a call's arguments against the schema that its server gave."""

import json
import signal
from itertools import islice
from typing import Any, NoReturn

from terret.foundation.errors import Kind, TerretError

_MOST_SECONDS = 2
_MAX_PROBLEMS = 10


def parse(text: str) -> dict[str, Any]:
    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{word} is not a number that JSON has")

    try:
        arguments = json.loads(text.strip() or "{}", parse_constant=refuse)
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise TerretError(Kind.INVALID, f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise TerretError(Kind.INVALID, "The arguments must be a JSON object.")
    return arguments


def problems(schema_text: str, arguments: dict[str, Any]) -> list[str]:
    """Runs in a keeper, since a schema's patterns and references can take any time, and only a signal ends them."""
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    def give_up(*_: object) -> NoReturn:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_SECONDS)
    try:
        schema = json.loads(schema_text)
        # An empty registry fetches nothing.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        found = islice(validator.iter_errors(arguments), _MAX_PROBLEMS)
        return [
            f"{'.'.join(map(str, each.absolute_path))[:80] or 'arguments'}: {each.message[-300:]}" for each in found
        ]
    except Unresolvable as error:
        fault = f"refers to {error.ref[:200]}, which is not part of it and is never fetched"
    except TimeoutError:
        fault = f"takes over {_MOST_SECONDS} s to check them"
    except Exception as error:
        fault = f"cannot be applied ({str(error)[:200]})"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    raise TerretError(Kind.CONFLICT, f"The arguments could not be checked, so nothing ran: the tool's schema {fault}.")
