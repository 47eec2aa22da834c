"""Turns an image file into one that every provider takes, and that says no more than its pixels do.

It is turned upright, scaled down, and reduced to its first frame. Only that copy is stored, once for each owner.
"""

import asyncio
import io
import math
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

from terret.agent_runtime.workspace.text import digest
from terret.agent_runtime.workspace.workspace import TextFile, Workspace
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import ImageRef

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_MEGAPIXELS = 64
# Providers scale a larger image down themselves.
MAX_EDGE = 1568
MAX_PIXELS = 1_150_000
# In base64, this many images of this size stay under 20 MB, the least that a large provider takes in a request.
MAX_IMAGES = 20
MAX_BYTES = 600_000

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0", re.DOTALL)
_NAME_CHARACTERS = 200
# One at a time, since a decoded image can take 256 MB.
_decoder = ThreadPoolExecutor(1, "images")


@dataclass(frozen=True)
class Picture:
    ref: ImageRef
    data: bytes


@dataclass(frozen=True)
class ImageFile:
    path: str
    picture: Picture
    digest: str


async def read_text_or_image(workspace: Workspace, path: str, *, secret: bool = False) -> TextFile | ImageFile:
    try:
        return await workspace.read_text(path, secret=secret)
    except TerretError as error:
        if error.kind is not Kind.INVALID:
            raise
        location = workspace.locate(path)
        if (location.secret and not secret) or not is_image(data := await workspace.read_bytes(location)):
            raise
    return ImageFile(location.path, await prepare(location.path, data), digest(data))


def is_image(data: bytes) -> bool:
    return bool(_SIGNATURE.match(data))


def image_tokens(image: ImageRef) -> int:
    """Providers count a token for about 750 pixels, or a few hundred for each tile."""
    return max(300, image.width * image.height // 750)


def described(image: ImageRef) -> str:
    return f"{image.name} ({image.width}x{image.height})"


async def prepare(name: str, data: bytes) -> Picture:
    name = " ".join(name[-_NAME_CHARACTERS:].split())
    if not is_image(data):
        raise TerretError(Kind.INVALID, f"{name} is not a PNG, JPEG, GIF, WebP or BMP image. Convert it to one.")
    return await asyncio.get_running_loop().run_in_executor(_decoder, _prepare, name, data)


def _prepare(name: str, data: bytes) -> Picture:
    from PIL import Image, ImageOps

    too_large = TerretError(Kind.TOO_LARGE, f"{name} has over {MAX_MEGAPIXELS} megapixels. Scale it down or crop it.")
    try:
        with Image.open(io.BytesIO(_without_colour_profile(data)), formats=_FORMATS) as opened:
            # Only the header has been read so far.
            if opened.width * opened.height > MAX_MEGAPIXELS * 1_000_000:
                raise too_large
            photo = opened.format in ("JPEG", "MPO")
            opened.draft(None, _fitting(opened.size))
            ImageOps.exif_transpose(opened, in_place=True)
            image = _in_eight_bits(opened)
            image = image.resize(_fitting(image.size), Image.Resampling.LANCZOS, reducing_gap=3)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError):
        raise TerretError(Kind.INVALID, f"{name} is a damaged or incomplete image. Save it again.") from None
    image.info.clear()
    kind, content, (width, height) = _encoded(image, photo)
    ref = ImageRef(
        image_id=f"img_{digest(content)[:32]}",
        name=name,
        media_type=f"image/{kind}",
        width=width,
        height=height,
        size_bytes=len(content),
    )
    return Picture(ref, content)


def _without_colour_profile(data: bytes) -> bytes:
    """It is dropped anyway. Browsers show a PNG whose profile is damaged, but Pillow would not open it."""
    at = 8
    for _ in range(20 if data.startswith(b"\x89PNG") else 0):
        end = at + 12 + int.from_bytes(data[at : at + 4], "big")
        if data[at + 4 : at + 8] == b"iCCP":
            return data[:at] + data[end:]
        at = end
    return data


def _fitting(size: tuple[int, int]) -> tuple[int, int]:
    scale = min(1, MAX_EDGE / max(size), math.sqrt(MAX_PIXELS / math.prod(size)))
    return max(1, int(size[0] * scale + 1e-6)), max(1, int(size[1] * scale + 1e-6))


def _in_eight_bits(image: "Image") -> "Image":
    if image.mode.startswith("I"):
        # Converting alone would turn all but the darkest of 16-bit greys white.
        image = image.point(lambda value: value / 256)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _encoded(image: "Image", photo: bool) -> tuple[str, bytes, tuple[int, int]]:
    """PNG keeps a screenshot's text sharp, so JPEG is for photos and for what would be too large."""
    from PIL import Image

    if not photo:
        image.save(buffer := io.BytesIO(), "png")
        if buffer.tell() <= MAX_BYTES:
            return "png", buffer.getvalue(), image.size
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    while True:
        image.save(buffer := io.BytesIO(), "jpeg", quality=85)
        if buffer.tell() <= MAX_BYTES:
            return "jpeg", buffer.getvalue(), image.size
        image = image.resize((max(1, image.width * 4 // 5), max(1, image.height * 4 // 5)), Image.Resampling.LANCZOS)
