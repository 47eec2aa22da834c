"""Which models can serve a request, and why each of the others cannot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from terret.foundation import advice, policy
from terret.foundation.errors import Kind, TerretError
from terret.router.budgets import Headroom
from terret.router.choice.ask import Ask
from terret.router.choice.classify import Task
from terret.router.choice.roster import Mask, Roster
from terret.router.entries import Entry
from terret.router.failures import Failure

_NAMED_IN_AN_ERROR = 5
_GET_LOCAL = f'Get one with {advice.pull()}, or set `locality = "local"` for a provider that runs on your own hardware.'


@dataclass(frozen=True)
class _Cause:
    models: Mask
    # One for all of them, or a function of a model's index.
    reason: str | Callable[[int], str]
    # Of the error, where this removed the last candidates.
    kind: Kind


class Sieve:
    """Each model is rejected for the first cause that applies to it."""

    def __init__(self, roster: Roster, ask: Ask, problems: Mapping[str, str], headroom: Headroom) -> None:
        request, task = ask.request, ask.task
        self._roster, self._request, self._problems = roster, request, problems
        self._causes: list[_Cause] = []
        self.left: Mask = np.ones(len(roster.names), dtype=bool)
        # The cheapest model that more money would let through.
        self.unaffordable: Entry | None = None

        if allowed := policy.model_patterns():
            self._reject(roster.barred(allowed), policy.BARRED, Kind.FORBIDDEN)
        if request.local_only:
            self._reject(~roster.local, "It runs in the cloud, and this is local-only.", Kind.FORBIDDEN)
        else:
            self._reject(~roster.by_default, "It is used only when named, or in a local-only session.")
        if failed := {each.model: each.reason for each in request.failed}:
            self._reject(roster.named(failed), lambda i: f"It failed: {failed[roster.names[i]]}", Kind.PROVIDER)
        self._reject_unsuited(task)
        if not ask.settings.free_cloud_models:
            reason = "Free cloud models may keep prompts, and are used only with `routing.free_cloud_models = true`."
            self._reject(roster.free_cloud, reason)
        if problems:
            self._reject(self._keyless(), self.problem, Kind.PROVIDER)
        if headroom.limited:
            self._reject_unaffordable(headroom, task)
        # These can still be tried where there is nothing else.
        if problems:
            self._avoid(roster.named(problems), lambda i: f"It is unhealthy: {self.problem(i)}")
        if task.category != "writing":
            self._avoid(roster.role_play, "It is a role-play model, and this is not writing.")
        if request.needs_schema:
            self._avoid(roster.no_schemas, "It cannot be held to a JSON Schema.")

    def problem(self, index: int) -> str:
        model = self._roster.entries[index].model
        return self._problems.get(model.name) or self._problems.get(model.provider, "")

    def silent_providers(self) -> list[str]:
        """The problems of those that could not be asked for their models, and so have none to reject."""
        return [text for name, text in self._problems.items() if not self._roster.named([name]).any()]

    def rejections(self, limit: int | None = None, among: Mask | None = None) -> list[tuple[str, str]]:
        """Names and reasons. Those that came nearest to serving are first."""
        found: list[tuple[str, str]] = []
        for cause in reversed(self._causes):
            if len(found) == limit:
                break
            indexes = np.flatnonzero(cause.models if among is None else cause.models & among)
            for index in indexes[: None if limit is None else limit - len(found)].tolist():
                reason = cause.reason if isinstance(cause.reason, str) else cause.reason(index)
                found.append((self._roster.names[index], reason))
        return found

    def error(self) -> TerretError:
        """For when nothing is left."""
        roster, request = self._roster, self._request
        relevant = roster.local if request.local_only else np.ones_like(self.left)
        silent = self.silent_providers()
        if not relevant.any() and not silent:
            if request.local_only:
                return TerretError(
                    Kind.FORBIDDEN,
                    f"This session is local-only, and no local model can serve: there is none. {_GET_LOCAL}",
                )
            return TerretError(
                Kind.NOT_FOUND,
                f"There is no chat model. Get one with {advice.pull()}, or add one with `terret models add`.",
            )

        failed = roster.named(each.model for each in request.failed) & relevant
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.rejections(among=failed) + self.rejections(among=relevant & ~failed):
            by_reason.setdefault(reason, []).append(name)
        lines = [f"{_some(names)}: {reason}" for reason, names in by_reason.items()] + silent
        if len(lines) > _NAMED_IN_AN_ERROR:
            lines[_NAMED_IN_AN_ERROR:] = [f"There are {len(lines) - _NAMED_IN_AN_ERROR} more causes."]
        kind = Kind.PROVIDER if failed.any() or silent else self._causes[-1].kind
        if list(by_reason) == [policy.BARRED]:
            lines.append("Ask an admin to allow one.")
        elif kind is Kind.FORBIDDEN:
            lines.append("Give a model `input_price` and `output_price` in the settings.")
        elif kind is Kind.CONTEXT_FULL:
            lines.append("Send less, or add a model with a larger context.")
        elif kind is not Kind.PROVIDER:
            lines.append("Name a model from `terret models list`, or add one with `terret models add`.")
        head = (
            "This session is local-only, and no local model can serve." if request.local_only else "No model can serve."
        )
        return TerretError(kind, " ".join([head, *lines]))

    def _reject(self, models: Mask, reason: str | Callable[[int], str], kind: Kind = Kind.NOT_FOUND) -> None:
        if np.count_nonzero(hit := models & self.left):
            self._causes.append(_Cause(hit, reason, kind))
            self.left &= ~hit

    def _avoid(self, models: Mask, reason: str | Callable[[int], str]) -> None:
        if np.count_nonzero(self.left & ~models):
            self._reject(models, reason)

    def _reject_unsuited(self, task: Task) -> None:
        roster, request = self._roster, self._request
        self._reject(roster.unfit, lambda i: roster.cards[i].unfit)
        if task.category == "code":
            self._reject(roster.role_play, "It is a role-play model, and this is code.")
        if request.needs_images:
            self._reject(roster.blind, "It takes no images.", Kind.INVALID)
        tokens = request.least_tokens or request.input_tokens
        self._reject(
            roster.context < tokens,
            lambda i: f"Its context of {roster.context[i]:,} tokens is under the {tokens:,} needed.",
            Kind.CONTEXT_FULL,
        )

    def _keyless(self) -> Mask:
        keyless = []
        for name in self._problems:
            for index in np.flatnonzero(self._roster.provider == name)[:1]:
                try:
                    self._roster.entries[index].endpoint.key()
                except Failure:
                    keyless.append(name)
        return self._roster.named(keyless)

    def _reject_unaffordable(self, headroom: Headroom, task: Task) -> None:
        roster, tokens = self._roster, self._request.input_tokens
        refusals = {}
        # Once a provider's model is affordable even for a longer prompt, its cheaper ones need no asking.
        longer = 1 << tokens.bit_length()
        for indexes in roster.dearest_first(longer):
            for index in filter(self.left.item, indexes):
                entry = roster.entries[index]
                if not headroom.refusal(entry, longer) and entry.prices:
                    break
                if refusal := headroom.refusal(entry, tokens):
                    refusals[index] = refusal
        if not refusals:
            return
        refused = np.zeros_like(self.left)
        refused[list(refusals)] = True
        self._reject(refused, refusals.__getitem__, Kind.FORBIDDEN)
        if not (priced := [index for index in refusals if roster.entries[index].prices]):
            return
        self.unaffordable = roster.entries[min(priced, key=roster.price.item)]
        if task.category != "chat" and roster.toy[self.left].all():
            # Better to pause than to hand the work to a toy.
            self._reject(roster.toy, "It is a toy, and this is real work.")


def _some(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]}, {names[1]} and {len(names) - 2} more"
