"""How the choice of a model looks."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from terret.cli.text import count, dollars, one_line
from terret.foundation.codec import enum_name
from terret.v1.choice_pb2 import Candidate, Choice, Preference, ProfileEffect

_SHOWN = 5
_NAMES_A_REASON = 3


def render(choice: Choice, everything: bool = False) -> RenderableType:
    facts = f"{choice.category}, complexity {choice.complexity:.2f}"
    if not choice.named:
        facts += f", prefer {enum_name(Preference, choice.preference) or 'balanced'}"
    parts: list[RenderableType] = [
        Text.assemble((one_line(choice.model), "bold"), (f"  {one_line(facts)}", "dim")),
        Text(one_line(choice.reason)),
    ]
    if choice.candidates:
        parts += [Text(), *_candidates(choice, everything)]
    if effects := _effects(choice, everything):
        parts += [Text(), Text("MEASURED TRAITS", "dim"), *(Text(line) for line in effects)]
    if choice.rejected:
        parts += [Text(), *_rejections(choice, everything)]
    if choice.warning:
        parts += [Text(), Text(one_line(choice.warning), "yellow")]
    return Group(*parts)


def is_shortened(choice: Choice) -> bool:
    """Whether `everything` would show more."""
    groups = _by_reason(choice)
    return max(len(choice.candidates), len(groups)) > _SHOWN or any(
        len(names) > _NAMES_A_REASON for names in groups.values()
    )


def effect_line(effect: ProfileEffect) -> str:
    return one_line(f"{effect.model}{'' if effect.acting else ', in shadow'}: {effect.text}")


def seconds(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"


def _shown(choice: Choice, everything: bool) -> list[Candidate]:
    notable = choice.model, choice.without_traits, choice.with_traits
    return [
        candidate
        for place, candidate in enumerate(choice.candidates)
        if everything or place < _SHOWN or candidate.model in notable
    ]


def _effects(choice: Choice, everything: bool) -> list[str]:
    models = {choice.model, *(candidate.model for candidate in _shown(choice, everything))}
    lines = [effect_line(effect) for effect in choice.effects if effect.model in models]
    if choice.with_traits not in ("", choice.model) and not (choice.on_trial or choice.exploring):
        lines.append(one_line(f"If those in shadow acted, it would go to {choice.with_traits}."))
    return lines


def _candidates(choice: Choice, everything: bool) -> list[RenderableType]:
    shown = _shown(choice, everything)
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("MODEL", overflow="fold")
    for heading in "SCORE", "QUALITY", "OUTCOMES", "A CALL", "LATENCY":
        table.add_column(heading, justify="right", no_wrap=True)
    for candidate in shown:
        table.add_row(*map(Text, _cells(candidate)), style="bold" if candidate.model == choice.model else "")
    notes = [f"{candidate.model}: {candidate.held_back}" for candidate in shown if candidate.held_back]
    if more := len(choice.candidates) - len(shown) + choice.more_candidates:
        notes.append(f"and {count(more, 'more candidate')}")
    if any(candidate.evidence < 0.5 for candidate in shown):
        notes.append("Without outcomes, quality is a guess from a model's name, size and price.")
    return [table, *(Text(one_line(note), "dim") for note in notes)]


def _cells(candidate: Candidate) -> list[str]:
    cost = dollars(candidate.cost_usd) if candidate.cost_usd else "free"
    return [
        one_line(candidate.model),
        f"{candidate.score:.3f}",
        f"{candidate.quality:.2f}",
        f"{candidate.evidence:,.0f}",
        cost if candidate.HasField("cost_usd") else "unknown",
        seconds(candidate.latency_ms) if candidate.HasField("latency_ms") else "-",
    ]


def _by_reason(choice: Choice) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for rejection in choice.rejected:
        groups.setdefault(one_line(rejection.reason), []).append(one_line(rejection.model))
    return groups


def _rejections(choice: Choice, everything: bool) -> list[RenderableType]:
    lines: list[RenderableType] = [Text("REJECTED", "dim")]
    unlisted = len(choice.rejected) + choice.more_rejected
    for reason, names in list(_by_reason(choice).items())[: None if everything else _SHOWN]:
        unlisted -= len(names)
        if not everything and len(names) > _NAMES_A_REASON:
            names = [names[0], f"{len(names) - 1:,} more"]
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        lines.append(Text.assemble(listed, (f": {reason}", "dim")))
    if unlisted:
        lines.append(Text(f"and {unlisted:,} more", "dim"))
    return lines
