"""An image as a provider is sent it, and what it may count for it.

A type that the provider does not take is converted to PNG.
"""

import base64
import io
from dataclasses import dataclass
from functools import lru_cache

from terret.router.profiles import Profile
from terret.v1.models_pb2 import Image

# Taken for an image whose size cannot be read. Providers scale larger ones down.
_MOST_PIXELS = 4096 * 4096


@dataclass(frozen=True)
class Picture:
    media_type: str
    base64: str
    # No provider counts more than the first for it, and most count about the second.
    most_tokens: int
    usual_tokens: int

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


def picture(image: Image, profile: Profile) -> Picture:
    data, media_type = image.data, image.media_type
    pixels = _pixels(data)
    if pixels and media_type not in profile.image_types:
        data, media_type = _as_png(data, media_type)
    pixels = min(pixels or _MOST_PIXELS, _MOST_PIXELS)
    # Gemini counts up to 2,240 tokens whatever the size, and the others one for every 750 pixels or more.
    most = (2500 + pixels // 600) * profile.image_factor
    return Picture(media_type, base64.b64encode(data).decode(), most, min(85 + pixels // 750, 1600))


def _pixels(data: bytes) -> int:
    # Imported here because most sessions have no image.
    from PIL import Image as Pillow

    try:
        with Pillow.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as opened:
            return opened.width * opened.height
    except (OSError, ValueError, Pillow.DecompressionBombError):
        return 0


# Each step of a run sends its images again.
@lru_cache(maxsize=20)
def _as_png(data: bytes, media_type: str) -> tuple[bytes, str]:
    """An animation's first frame. An image that cannot be converted is left for the provider to judge."""
    from PIL import Image as Pillow

    png = io.BytesIO()
    try:
        with Pillow.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as opened:
            if opened.width * opened.height > _MOST_PIXELS:
                return data, media_type
            opened.save(png, "PNG", compress_level=1)
    except (OSError, ValueError):
        return data, media_type
    return png.getvalue(), "image/png"
