"""Calibrates each trait's filter on simulated endpoints, and measures false alarms, delay and coverage on others."""

import math
import statistics
import time
from dataclasses import replace
from random import Random

from terret.scientia_atlas.traits.calibration import calibrate
from terret.scientia_atlas.traits.definitions import TRAITS
from terret.scientia_atlas.traits.learning import course, learn
from terret.scientia_atlas.traits.windows import BUNDLE_WINDOWS
from terret.v1.atlas_parts_pb2 import AtlasSubject
from tests.support.evidence import ASSUMED, history, wandering, window

ENDPOINTS = 100
# Before a change, and after it.
WINDOWS = 12


def calibrated(trait):
    random, assumed = Random(f"calibration {trait.key}"), ASSUMED[trait.key]
    walks = (wandering(trait, assumed, BUNDLE_WINDOWS, random) for _ in range(40))
    return calibrate(trait, [history(trait, assumed, walk, random) for walk in walks])


def watch(trait, assumed, truths, random):
    """The share of windows that raise an alarm, and of intervals that hold the truth."""
    alarms = held = count = 0
    for _ in range(ENDPOINTS):
        true = truths()
        for truth, estimate in zip(true, course(trait, history(trait, assumed, true, random)), strict=True):
            alarms += estimate.value_before is not None
            held += estimate.low <= truth <= estimate.high
            count += 1
    return alarms / count, held / count


def delays(trait, assumed, random):
    """The median and the 90th percentile of the windows until a change is found, and then until the return is."""
    truths = [assumed.level] * WINDOWS + [assumed.changed] * WINDOWS + [assumed.level] * WINDOWS
    found = [], []
    for _ in range(ENDPOINTS):
        alarms = [each.value_before is not None for each in course(trait, history(trait, assumed, truths, random))]
        for waits, start in zip(found, (WINDOWS, 2 * WINDOWS), strict=True):
            after = alarms[start : start + WINDOWS]
            waits.append(after.index(True) + 1 if any(after) else math.inf)
    return [f"{statistics.median_low(waits):g}/{sorted(waits)[len(waits) * 9 // 10 - 1]:g}" for waits in found]


def report(trait):
    random, assumed, fitted = Random(f"trial {trait.key}"), ASSUMED[trait.key], calibrated(trait)
    alarms, still = watch(trait, assumed, lambda: [assumed.level] * BUNDLE_WINDOWS, random)
    _, moving = watch(trait, assumed, lambda: wandering(trait, assumed, BUNDLE_WINDOWS, random), random)
    worse, back = delays(trait, assumed, random)
    print(
        f"{trait.key:24}{fitted.measurement_noise:<9g}{fitted.process_noise:<9g}{alarms:7.2%}{still:9.1%}{moving:11.1%}"
        f"  {f'{assumed.level:g} to {assumed.changed:g}':18}{worse:7}{back:7}"
        + ("" if fitted == trait else "contracts/traits.json differs")
    )


def edges():
    trait, random = TRAITS["error_rate"], Random("edges")
    burst = replace(ASSUMED[trait.key], hours=0)
    for rate in 0, 0.001, 0.005, 0.02, 0.5, 0.98, 0.999:
        alarms, held = watch(trait, burst, lambda rate=rate: [rate] * BUNDLE_WINDOWS, random)
        print(f"A rate of {rate:g} in one burst: {alarms:.2%} alarms, {held:.1%} of intervals hold it")

    # Calls that are made close together are alike.
    for key, kind, level, truth in (
        ("error_rate", "each window's own rate is from Beta(1, 19)", 0.05, lambda: random.betavariate(1, 19)),
        ("latency", "each window's own level varies by 20%", 1.2, lambda: 1.2 * math.exp(random.gauss(0, 0.2))),
    ):
        histories = (
            history(TRAITS[key], ASSUMED[key], [truth() for _ in range(BUNDLE_WINDOWS)], random)
            for _ in range(ENDPOINTS)
        )
        seen = [each for windows in histories for each in course(TRAITS[key], windows)]
        alarms = statistics.mean(each.value_before is not None for each in seen)
        held = statistics.mean(each.low <= level <= each.high for each in seen)
        print(f"{key}, where {kind}: {alarms:.2%} alarms, {held:.1%} of intervals hold it")

    trait = TRAITS["tool_chain_depth"]
    for ceiling in 6, 8, 10:
        held = []
        for _ in range(ENDPOINTS * 10):
            windows = []
            for number in range(random.randint(1, 4)):
                depths = [round(random.gauss(8, 1)) for _ in range(5)]
                censored = [place for place, depth in enumerate(depths) if depth >= ceiling]
                windows.append(window(trait, [min(each, ceiling) for each in depths], number, 168, censored=censored))
            held.append((last := course(trait, windows)[-1]).low <= 8 <= last.high)
        print(f"A depth of 8, probed up to {ceiling}: {statistics.mean(held):.1%} of intervals hold it")


def main():
    print(f"{'':24}{'noise':18}{'false':>7}{'intervals that hold':>20}  {'':18}windows until found (median/90%)")
    print(f"{'trait':24}{'sample':9}{'a day':9}{'alarms':>7}{'still':>9}{'wandering':>11}  {'change':18}there  back")
    for trait in TRAITS.values():
        report(trait)
    edges()
    trait = TRAITS["latency"]
    windows = history(trait, ASSUMED[trait.key], [1.2] * BUNDLE_WINDOWS, Random(0))
    began = time.process_time()
    for _ in range(100):
        learn(trait, AtlasSubject(), "", windows)
    print(f"Learning a profile from a full bundle takes {(time.process_time() - began) * 10:.1f} ms of CPU")
