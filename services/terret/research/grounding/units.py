"""The units that figures are compared in."""

from typing import NamedTuple


class Unit(NamedTuple):
    measures: str
    # In the first unit of what it measures.
    size: float


# Each spelling may also take an s.
_TABLE: dict[str, dict[str, float]] = {
    "share": {"% percent pct": 0.01},
    "factor": {"times fold ×": 1},
    "seconds": {
        "s sec second": 1,
        "ms millisecond": 1e-3,
        "μs microsecond": 1e-6,
        "ns nanosecond": 1e-9,
        "min minute": 60,
        "h hr hour": 3600,
        "d day": 86400,
        "wk week": 7 * 86400,
        "mo month": 365.25 * 86400 / 12,
        "y yr year": 365.25 * 86400,
        "decade": 3652.5 * 86400,
    },
    "metres": {
        "m metre meter": 1,
        "km kilometre kilometer": 1e3,
        "cm centimetre centimeter": 1e-2,
        "mm millimetre millimeter": 1e-3,
        "μm micrometre micrometer micron": 1e-6,
        "nm nanometre nanometer": 1e-9,
        "mile": 1609.344,
        "ft foot feet": 0.3048,
        "inch inches": 0.0254,
    },
    "grams": {
        "g gram": 1,
        "kg kilo kilogram": 1e3,
        "mg milligram": 1e-3,
        "μg ug mcg microg microgram": 1e-6,
        "ng nanogram": 1e-9,
        "tonne": 1e6,
        "lb": 453.59237,
    },
    "litres": {"l litre liter": 1, "dl": 0.1, "ml millilitre milliliter": 1e-3, "μl": 1e-6},
    "gallons": {"gal gallon": 1},
    "moles": {"mol": 1, "mmol": 1e-3, "μmol micromol": 1e-6, "nmol": 1e-9},
    "bytes": {
        "byte": 1,
        "kb kilobyte": 1e3,
        "mb megabyte": 1e6,
        "gb gigabyte": 1e9,
        "tb terabyte": 1e12,
        "kib": 2**10,
        "mib": 2**20,
        "gib": 2**30,
    },
    "watts": {"w watt": 1, "kw kilowatt": 1e3, "mw megawatt": 1e6, "gw gigawatt": 1e9},
    "hertz": {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    "volts": {"volt": 1},
    "decibels": {"db decibel": 1},
    "ppm": {"ppm": 1},
    "iu": {"iu": 1},
    "mmhg": {"mmhg": 1},
    "celsius": {"°c celsius": 1},
    "fahrenheit": {"°f fahrenheit": 1},
    "dollars": {"$ usd dollar": 1},
    "euros": {"€ eur euro": 1},
    "pounds": {"£ gbp": 1},
}
_UNITS = {
    spelling: Unit(measures, size)
    for measures, sizes in _TABLE.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}
PERCENT, TIMES = _UNITS["%"], _UNITS["times"]
FRACTION = Unit("share", 1)


def unit_of(word: str) -> Unit | None:
    word = word.casefold()
    return _UNITS.get(word) or (_UNITS.get(word.removesuffix("s")) if len(word) > 2 else None)
