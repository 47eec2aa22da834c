"""Turns what a tool gave into text and images for the model."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress

import mcp_types as types

from terret.agent_runtime import images
from terret.agent_runtime.tools.base import Outcome
from terret.foundation.errors import TerretError

Resource = types.TextResourceContents | types.BlobResourceContents


async def of_result(result: types.CallToolResult) -> Outcome:
    pictures: list[images.Picture] = []
    parts = [await _text_of(block, pictures) for block in result.content]
    structured = result.structured_content
    if structured is not None and not any(_says(part, structured) for part in parts):
        parts.append(json.dumps(structured, ensure_ascii=False))
    return _outcome(parts, pictures, result.is_error)


async def of_resources(resources: Sequence[Resource]) -> Outcome:
    pictures: list[images.Picture] = []
    return _outcome([await _text_of(resource, pictures) for resource in resources], pictures, False)


def _outcome(parts: list[str], pictures: list[images.Picture], failed: bool) -> Outcome:
    text = "\n".join(parts) or "The tool gave no content."
    return Outcome(text, text.strip().partition("\n")[0], failed, pictures=pictures)


def _says(text: str, structured: object) -> bool:
    """Most servers give their structured content as text too, or their text as its one field."""
    if isinstance(structured, dict) and list(structured.values()) == [text]:
        return True
    with suppress(ValueError, RecursionError):
        return bool(json.loads(text) == structured)
    return False


async def _text_of(block: types.ContentBlock | Resource, pictures: list[images.Picture]) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return await _image(f"image {len(pictures) + 1}", block.data, pictures)
        case types.ResourceLink():
            return f"[A link to the resource {block.uri}: {block.description or block.name}]"
        case types.EmbeddedResource():
            return await _text_of(block.resource, pictures)
        case types.TextResourceContents():
            return f"[The resource {block.uri}:]\n{block.text}"
        case types.BlobResourceContents() if (block.mime_type or "").startswith("image/"):
            return await _image(block.uri, block.blob, pictures)
        case types.BlobResourceContents():
            with suppress(ValueError):
                if "\0" not in (text := base64.b64decode(block.blob).decode()):
                    return f"[The resource {block.uri}:]\n{text}"
            return f"[The resource {block.uri} is left out: it is {block.mime_type or 'binary'}, not text or an image.]"
    return f"[Content of the type {block.type} is left out: models are given only text and images.]"


async def _image(name: str, encoded: str, pictures: list[images.Picture]) -> str:
    if len(pictures) >= images.MAX_IMAGES:
        return f"[An image is left out: a result has at most {images.MAX_IMAGES}.]"
    try:
        pictures.append(await images.prepare(name, base64.b64decode(encoded)))
    except TerretError as error:
        return f"[An image is left out. {error.message}]"
    except ValueError:
        return "[An image is left out: it is not in base64.]"
    return f"[{images.described(pictures[-1].ref)}]"
