"""What a model's name, price and description say of it, before any outcome is known.

Its strength comes from its size, words such as "mini" or "opus", its price, and how far it is behind the newest of its
family. A `strength` setting replaces that, and also admits a model that is taken for no chat model: a guard, embedding,
speech, search or batch model, or another router.
"""

import math
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from terret.router.entries import Entry

_TOY_BILLIONS = 1
# Where a catalog's middle price usually lies, in USD per million tokens.
_USUAL_PRICES = 0.5, 4
_SIZE = re.compile(r"(?<![a-z0-9.])(?:(\d{1,2})x|e)?(\d{1,4}(?:\.\d{1,2})?)([bmt])(?![a-z0-9])")
_ACTIVE = re.compile(r"-a(\d{1,3}(?:\.\d)?)b\b")
_GENERATION = re.compile(r"([a-z]+)(?:-[a-z]+)*?-?[vkm]?(\d(?:[.-]\d{1,2}(?![\db]))?)(?![\d.]*[bx]|\d)")
_VARIANT = re.compile(r"(:free|:nitro|:extended|-fast)$")

# How makers name the rungs of their range. The lowest that a name holds counts, as in "flash-lite".
_RUNGS = {
    word: strength
    for strength, words in {
        0.3: "tiny nano micro edge xs weak",
        0.42: "lite small",
        0.52: "mini haiku air lightning",
        0.6: "flash",
        0.7: "medium plus",
        0.82: "large big huge sonnet pro max strong",
        0.92: "opus ultra frontier flagship",
    }.items()
    for word in words.split()
}
# A model of these families whose name says nothing else is its maker's main one.
_LEADING = frozenset(("gpt", "claude", "gemini", "grok", "deepseek", "kimi", "glm"))

_NOT_FOR_CHAT = re.compile(
    r"guard|shield|content-safety|moderation|embed|rerank|whisper|transcribe|\b(?:tts|ocr|bge|lyria|ui-tars)\b"
)
# These could be anything in a name that the user wrote, so they count only in a provider's own list.
_NOT_FOR_CHAT_IF_LISTED = re.compile(r"\b(?:image|audio|realtime|search|deep-research|apply|morph|computer-use)\b")
_ROLE_PLAY_NAME = re.compile(
    r"role[-_ ]?play|story[-_ ]?tell|\be?rp\b|mytho|euryale|magnum|lunaris|rocinante|cydonia|skyfall|unslop"
    r"|noromaid|stheno|pygmalion|remm-|midnight-(?:miqu|rose)"
    r"|\b(?:thedrummer|sao10k|anthracite-org|neversleep|undi95|mancer)/"
)
_ROLE_PLAY_WORDS = re.compile(r"role[- ]?play|storytelling|interactive fiction|creative writing model")
_CODE_WORDS = re.compile(r"\b(?:coding|code|programming|software)\b")
_NOT = re.compile(r"\b(?:not|no|never|poor|unsuit\w+)\b")


@dataclass(frozen=True)
class Facts:
    """A name alone is enough."""

    id: str
    provider: str = ""
    # USD per million tokens, as `tradeoff.blend` gives it.
    price: float | None = None
    local: bool = False
    parameters: int | None = None
    description: str = ""
    created: int | None = None
    # The user wrote it into the settings, perhaps with its strength.
    configured: bool = False
    strength: float | None = None


@dataclass(frozen=True)
class Card:
    # From 0 to 1.
    strength: float
    # Added to the strength, by category.
    aptitudes: Mapping[str, float]
    toy: bool
    role_play: bool
    # Why it is no candidate for anything.
    unfit: str


def facts_of(entry: Entry, price: float | None) -> Facts:
    listed, own = entry.listed, entry.configured
    return Facts(
        entry.id,
        entry.model.provider,
        price,
        entry.model.local,
        listed.parameters,
        listed.description,
        listed.created,
        own is not None,
        own.strength if own else None,
    )


def make_cards(models: Sequence[Facts]) -> list[Card]:
    """Takes them together, since a model's age shows only beside its successors."""
    unit = _price_unit(models)
    guesses = {
        (facts.provider, facts.id): max(0.02, _guess(facts, unit) - lag)
        for facts, lag in zip(models, _lags(models), strict=True)
    }
    cards = []
    for facts in models:
        name = facts.id.lower()
        # A free or a faster twin is the same model at another price.
        guess = guesses.get((facts.provider, _VARIANT.sub("", facts.id)), guesses[facts.provider, facts.id])
        stated, role_play = facts.strength is not None, _plays_roles(name, facts.description[:2000].lower())
        cards.append(
            Card(
                guess if facts.strength is None else facts.strength,
                _aptitudes(name),
                toy=not stated and (_billions(facts) or math.inf) < _TOY_BILLIONS,
                role_play=role_play,
                unfit="" if stated else _unfit(name, facts.configured),
            )
        )
    return cards


def _price_unit(models: Sequence[Facts]) -> float:
    """Where all prices are unusually high or low, they still say which model is the better."""
    middle = statistics.geometric_mean([facts.price for facts in models if facts.price] or [1])
    return middle / min(max(middle, _USUAL_PRICES[0]), _USUAL_PRICES[1])


def _guess(facts: Facts, price_unit: float) -> float:
    """A weighted mean of whatever signs there are."""
    words = re.findall("[a-z]+", _short_name(facts))
    leading = _generation(facts)[0] in _LEADING
    signs = []
    if billions := _billions(facts):
        # A mixture of experts does about as well as a dense model between its whole and its active size.
        active = _ACTIVE.search(facts.id.lower())
        dense = billions**0.7 * max(1, float(active[1])) ** 0.3 if active else billions
        # Past 32 billion, a doubling adds half as much.
        doublings = min(math.log2(dense), (math.log2(dense) + 5) / 2)
        signs.append((min(0.85, max(0.02, 0.18 + 0.085 * doublings)), 3))
    elif rungs := [_RUNGS[word] for word in words if word in _RUNGS]:
        # Any maker can call a model "ultra".
        signs.append((min(rungs) * (1 if leading else 0.93), 2))
    elif leading and not facts.local:
        signs.append((0.88, 2))
    if facts.price:
        signs.append((1 / (1 + math.exp(-0.5 - 0.36 * (math.log2(facts.price) - math.log2(price_unit)))), 2))
    if not signs:
        return 0.42 if facts.local else 0.72
    return sum(value * weight for value, weight in signs) / sum(weight for _, weight in signs)


def _lags(models: Sequence[Facts]) -> list[float]:
    """What each loses for being behind the newest of its family, or of its provider's list."""
    generations = [_generation(facts) for facts in models]
    newest: dict[str, float] = {}
    latest: dict[str, int] = {}
    for facts, (family, version) in zip(models, generations, strict=True):
        newest[family] = max(version, newest.get(family, 0))
        latest[facts.provider] = max(facts.created or 0, latest.get(facts.provider, 0))
    lags = []
    for facts, (family, version) in zip(models, generations, strict=True):
        versions = newest[family] - version if version else 0
        # A local server's date is when the file was fetched.
        years = (latest[facts.provider] - facts.created) / 31_557_600 if facts.created and not facts.local else 0
        # Small open models gain less from a generation than their size is worth.
        lags.append(min(2.5, max(versions, years)) * (0.05 if _billions(facts) else 0.12))
    return lags


def _short_name(facts: Facts) -> str:
    return facts.id.lower().rpartition("/")[2][:200]


def _generation(facts: Facts) -> tuple[str, float]:
    """Such as ("claude", 4.5). The version is 0 where the name gives none."""
    name = re.sub(r"^o(?=\d)", "gpt-", _short_name(facts))
    found = _GENERATION.match(name)
    # In a user's "model-1" and "model-2" the number tells two models apart, and says nothing of age.
    if found and (found[1] in _LEADING or not facts.configured):
        return found[1], float(found[2].replace("-", "."))
    return name.partition("-")[0], 0


def _billions(facts: Facts) -> float | None:
    if facts.parameters:
        return facts.parameters / 1e9
    for experts, number, unit in _SIZE.findall(_short_name(facts)):
        # "1m" is a window of a million tokens.
        if unit != "m" or float(number) >= 50:
            return float(number) * {"m": 0.001, "b": 1, "t": 1000}[unit] * math.sqrt(int(experts or 1))
    return None


def _aptitudes(name: str) -> dict[str, float]:
    """Where a model does better or worse than its strength says."""
    if re.search(r"code|devstral", name):
        return {"code": 0.06, "writing": -0.1, "translation": -0.1, "general": -0.05}
    if re.search(r"think|reason|math|\b(?:r1|qwq)\b", name):
        return {"math": 0.06, "reasoning": 0.06}
    if re.search(r"creative|writer", name):
        return {"writing": 0.06, "code": -0.1, "math": -0.1}
    return {}


def _plays_roles(name: str, description: str) -> bool:
    # A general model may list role-play among its uses, beside code.
    codes = _CODE_WORDS.search(description) and not _NOT.search(description)
    return bool(_ROLE_PLAY_NAME.search(name) or (_ROLE_PLAY_WORDS.search(description) and not codes))


def _unfit(name: str, configured: bool) -> str:
    if _NOT_FOR_CHAT.search(name) or (not configured and _NOT_FOR_CHAT_IF_LISTED.search(name)):
        return "It is made for one narrow job, not for conversation."
    if name.endswith(":batch"):
        return "It is for batch jobs, which may be answered hours later."
    if name.startswith("openrouter/") and not configured:
        return "It passes prompts on to models of its own choosing."
    return ""
