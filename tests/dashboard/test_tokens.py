"""The design tokens have the contrast that they promise, and the styles use no other colours."""

import itertools
import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOKENS = json.loads((ROOT / "contracts/design-tokens.json").read_text())


def luminance(color):
    parts = [part / 255 for part in bytes.fromhex(color[1:])]
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
    return sum(part * weight for part, weight in zip(linear, (0.2126, 0.7152, 0.0722), strict=True))


def contrast(one, other):
    darker, lighter = sorted(map(luminance, (one, other)))
    return (lighter + 0.05) / (darker + 0.05)


def test_each_colour_stands_out_from_what_it_is_put_on():
    assert round(contrast("#767676", "#ffffff"), 2) == 4.54
    too_faint = [
        (front, back, theme, round(ratio, 2))
        for rule in TOKENS["contrast"]
        for front, back, theme in itertools.product(rule["colors"], rule["on"], ("light", "dark"))
        if (ratio := contrast(TOKENS["colors"][front][theme], TOKENS["colors"][back][theme])) < rule["least"]
    ]
    assert not too_faint


def test_styles_take_their_colours_from_the_tokens():
    styles = [path for path in ROOT.glob("services/dashboard/src/**/*.css") if path.parent.name != "generated"]
    assert styles
    # A shadow or a veil is translucent, and so suits both themes.
    assert not [path for path in styles if re.search(r"#[0-9a-f]{3,8}\b|\b(rgb|hsl|oklch)\([^/)]*\)", path.read_text())]
