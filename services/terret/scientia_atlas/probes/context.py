"""Recall by length and position, the length up to which it holds, and the length that an endpoint takes.

The two searches count tokens as the endpoint does, going by its usage for two short prompts. Where it reports none, a
token is four characters, as it always is for recall. A silent cut shows in `context_limit` only through the usage, and
in `effective_context` either way.
"""

import itertools
import re
from collections.abc import Sequence

from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.probes.lab import Gauge
from terret.scientia_atlas.probes.suite import Probe, suite
from terret.scientia_atlas.probes.task import Task, Unscored, climb, narrow
from terret.v1.models_pb2 import Reply
from terret.v1.probes_pb2 import ProbeRun

SHORTEST = 256
# The times in a row that a model must pass at that length before a failure is put down to length.
_CONTROLS = 6
_GAUGE_CHARACTERS = (600, 2400)
# Sentences are drawn from this many, since making each anew would hold up the service for a long prompt.
_SENTENCES = 300


def ceiling(run: ProbeRun, probe: Probe, share: float = 0.95) -> int:
    """The longest prompt to try. `share` leaves room for a count of tokens that is off."""
    fits = int((run.declared_context - probe.max_output) * share)
    return min(fits, run.options.max_context or probe.most or fits)


def recall_lengths(run: ProbeRun, probe: Probe) -> list[int]:
    return [length for length in suite().recall_lengths if length <= ceiling(run, probe, 0.8)]


def _prompt(task: Task, characters: int, positions: Sequence[float] = ()) -> tuple[str, list[str]]:
    """Of that length, with a fact at each position. Also gives the codes that it asks for."""
    words, chance = suite(), task.random
    lockers = [task.word() for _ in positions]
    codes = [str(code) for code in chance.sample(range(100_000, 1_000_000), len(positions))]
    # Other lockers keep the only number in the text from being the answer.
    others = [(chance.uniform(0.1, 0.9), task.word(), str(chance.randrange(10_000, 100_000))) for _ in positions]
    facts = [
        (position, words.fact.format(locker=locker, code=code))
        for position, locker, code in (*zip(positions, lockers, codes, strict=True), *others)
    ]
    asked = " and ".join(f"the {locker} locker" for locker in lockers)
    room = characters - len(task.probe.prompt.format(notes="", lockers=asked)) - sum(len(f) + 1 for _, f in facts)
    sentences = [
        chance.choice(words.filler).format(
            adjective=chance.choice(words.adjectives),
            noun=chance.choice(words.nouns),
            place=chance.choice(words.places),
        )
        for _ in range(_SENTENCES)
    ]
    room = max(room, 0)
    filler = " ".join(chance.choices(sentences, k=room // min(map(len, sentences)) + 1))[:room] + " "
    pieces, copied = [], 0
    for position, fact in sorted(facts):
        stop = filler.rfind(". ", 0, int(room * position))
        cut = len(filler) if position == 1 else 0 if stop < 0 else stop + 2
        pieces += [filler[copied:cut], f"{fact} "]
        copied = cut
    notes = "".join([*pieces, filler[copied:]])[:-1]
    return task.probe.prompt.format(notes=notes, lockers=asked), codes


async def _within_limit(task: Task, prompt: str, scored: bool = True) -> Reply | None:
    try:
        return await task.ask(prompt, scored=scored)
    except TerretError as error:
        if error.kind is not Kind.CONTEXT_FULL:
            raise
        return None


def _recalls(reply: Reply | None, codes: list[str]) -> bool:
    return reply is not None and set(codes) <= set(re.findall(r"\d+", reply.message.text))


async def _gauge(task: Task) -> Gauge:
    """Two short prompts show whether the endpoint's counts follow the text, and how."""
    lab = task.lab
    async with lab.gauging:
        if not lab.gauge:
            # A task of its own, so that the others are the same whichever of them comes first.
            own = Task(lab, "gauge", suite().probes["context_limit"], 0)
            replies = [await _within_limit(own, _prompt(own, size)[0], False) for size in _GAUGE_CHARACTERS]
            lab.gauge = Gauge()
            match [reply.usage.input_tokens for reply in replies if reply and not reply.usage.estimated]:
                case [few, many] if many > few:
                    short, long = _GAUGE_CHARACTERS
                    if 1.5 <= (rate := (long - short) / (many - few)) <= 8:
                        lab.gauge = Gauge(rate, few - short / rate, counts=True)
        return lab.gauge


def _longest(task: Task) -> int:
    if (most := ceiling(task.lab.run, task.probe)) < SHORTEST:
        raise Unscored("The model's context is too short for this probe.")
    return most


async def recall(task: Task) -> None:
    cells = list(itertools.product(recall_lengths(task.lab.run, task.probe), suite().recall_positions))
    if not cells:
        raise Unscored("The model's context is too short for this probe.")
    tokens, position = cells[task.turn_of(len(cells))]
    task.result.tokens, task.result.position = tokens, position
    # Every model gets the same text, whatever its tokenizer.
    prompt, codes = _prompt(task, Gauge().characters(tokens), [position])
    task.judge("" if _recalls(await _within_limit(task, prompt), codes) else "It did not give the code.")


async def effective_context(task: Task) -> None:
    most, gauge = _longest(task), await _gauge(task)

    async def finds(tokens: int) -> bool:
        positions = [0, task.random.uniform(0.3, 0.6), task.random.uniform(0.7, 0.95), 1]
        prompt, codes = _prompt(task, gauge.characters(tokens), positions)
        return _recalls(await _within_limit(task, prompt), codes)

    async def passes(tokens: int) -> bool:
        # One slip must not shorten a model's context.
        return await finds(tokens) or await finds(tokens)

    await climb(task, passes, SHORTEST, most, 4)
    # Nor must it be shortened where it slips at any length.
    for _ in range(0 if task.result.at_least else _CONTROLS):
        if not (task.result.score and await finds(SHORTEST)):
            raise Unscored("It fails this task in the shortest prompt, so length is not the cause.")


async def context_limit(task: Task) -> None:
    most, gauge = _longest(task), await _gauge(task)
    read: dict[int, int] = {}

    async def passes(tokens: int) -> bool:
        reply = await _within_limit(task, _prompt(task, gauge.characters(tokens))[0], False)
        if not reply:
            return False
        read[tokens] = reply.usage.input_tokens if gauge.counts and not reply.usage.estimated else tokens
        # A server that cuts a prompt says nothing, but counts only what it kept.
        return read[tokens] >= 0.9 * tokens

    if await passes(most):
        task.result.score, task.result.at_least = most, True
    elif await passes(SHORTEST):
        await narrow(task, passes, SHORTEST, most)
        task.result.score = read[int(task.result.score)]
        task.result.detail = "It cuts longer prompts without saying so." if most in read else ""
    else:
        raise Unscored("It does not take even the shortest prompt.")
