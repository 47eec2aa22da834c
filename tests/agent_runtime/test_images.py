"""What becomes of image files of each kind."""

import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from terret.agent_runtime.images import MAX_BYTES, MAX_EDGE, MAX_PIXELS, prepare
from terret.foundation.errors import TerretError


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


async def prepared(data):
    picture = await prepare("x", data)
    image = Image.open(io.BytesIO(picture.data))
    assert (image.size, image.get_format_mimetype()) == (
        (picture.ref.width, picture.ref.height),
        picture.ref.media_type,
    )
    assert len(picture.data) <= MAX_BYTES
    assert max(image.size) <= MAX_EDGE
    assert image.width * image.height <= MAX_PIXELS
    return image


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "expected"),
    [
        ("I;16", 128 * 256, "png", (128, 128, 128)),
        ("LA", (50, 100), "png", (50, 50, 50, 100)),
        ("1", 1, "png", (255, 255, 255)),
        ("CMYK", (0, 255, 255, 0), "jpeg", (255, 0, 0)),
        ("RGB", (0, 0, 255), "gif", (0, 0, 255)),
        ("RGB", (0, 255, 0), "webp", (0, 255, 0)),
    ],
)
async def test_colours_survive(mode, colour, kind, expected):
    image = await prepared(saved(Image.new(mode, (16, 16), colour), kind))
    assert image.getpixel((8, 8)) == pytest.approx(expected, abs=3)


async def test_noise_and_strips_fit_the_limits_and_text_chunks_go():
    noise = Image.frombytes("RGBA", (1100, 1100), random.Random(1).randbytes(1100 * 1100 * 4))
    assert (await prepared(saved(noise, "png", compress_level=0))).format == "JPEG"
    assert (await prepared(saved(Image.new("RGB", (20_000, 2)), "png"))).size == (MAX_EDGE, 1)
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Author", "Someone")
    assert (await prepared(saved(Image.new("RGB", (9, 9)), "png", pnginfo=notes, icc_profile=b"x"))).info == {}


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150)
@given(st.sampled_from(["png", "jpeg", "gif", "webp", "bmp"]), st.integers(0, 200), st.binary(min_size=1, max_size=3))
async def test_a_damaged_file_gives_an_image_or_a_clear_error(kind, at, damage):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(Image.new("RGB", (9, 7), "red"), kind, exif=exif)
    try:
        await prepared(data[:at] + damage + data[at + len(damage) :])
    except TerretError as error:
        assert error.message.startswith("x ")
