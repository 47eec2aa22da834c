"""The one place where a model is chosen."""

import asyncio
import random

import numpy as np

from terret.foundation import live_settings, patterns
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.tokens import estimate_tokens
from terret.router.budgets import Budgets, least_cost
from terret.router.catalog import Catalog
from terret.router.choice import exploration
from terret.router.choice.ask import Ask
from terret.router.choice.classify import CATEGORIES, Task
from terret.router.choice.experience import Experiences
from terret.router.choice.follow_up import task_for
from terret.router.choice.named import named_model
from terret.router.choice.ranking import Ranking, describe
from terret.router.choice.roster import Roster
from terret.router.choice.scoreboard import scoreboard
from terret.router.choice.sieve import Sieve
from terret.router.learning.learner import Learner
from terret.router.ledger import Ledger
from terret.router.overlay import telling
from terret.router.overlay.bearing import Overlay, adapt
from terret.router.overlay.decisions import Decisions
from terret.router.overlay.rules import Work
from terret.v1.choice_pb2 import Choice, Preference, ProfileEffect
from terret.v1.models_pb2 import ChooseModelRequest, Route
from terret.v1.routing_pb2 import ExplainRouteRequest, GetScoreboardRequest, Scoreboard

# How many candidates, and how many rejections, a run's log keeps.
_KEPT = 5
# Calls through constrained output go wrong more often than native ones.
_WITHOUT_NATIVE_TOOLS = 0.8
# "go on" is like no other prompt in any way that matters, so it is not worth an embedding.
_BARE_CHARACTERS = 30


class Chooser:
    def __init__(
        self, pool: Pool, catalog: Catalog, budgets: Budgets, ledger: Ledger, learner: Learner, overlay: Overlay
    ) -> None:
        self._pool, self.catalog, self._budgets, self._ledger, self._learner = pool, catalog, budgets, ledger, learner
        self._overlay, self.decisions = overlay, Decisions(pool, catalog, overlay)
        self._experiences = Experiences(pool)
        self._roster = Roster(())
        self.dice = random.Random()

    def table(self) -> Handlers:
        return {
            ChooseModelRequest: self.choose,
            ExplainRouteRequest: self.explain,
            GetScoreboardRequest: self.scoreboard,
            **self.decisions.table(),
        }

    async def keep_up(self) -> None:
        """Runs for the life of the router."""
        await asyncio.gather(self._experiences.keep_fresh(), self.decisions.keep_up())

    async def choose(self, request: ChooseModelRequest, caller: Caller, *, everything: bool = False) -> Route:
        """With `everything`, no candidate or rejection is left out."""
        settings, previous = live_settings.current(), request.previous
        request.local_only |= settings.privacy.local_only
        earlier = Task(previous.category, previous.complexity) if previous.category in CATEGORIES else None
        task, follow_up = task_for(request.prompt, earlier)
        preference = enum_name(Preference, request.preference) or settings.routing.preference
        warnings: list[str] = []

        work = Work(task.category, request.needs_tools, request.needs_schema, request.needs_shape)
        # An agent is shown the choice that would be made without local-only evidence.
        public = everything and caller.agent

        named = await named_model(self.catalog, request, settings.routing.model, warnings)
        passed_over = bool(warnings)
        if named:
            entry, reason = named
            route = Route(model=entry.model, choice=Choice(model=entry.model.name, reason=reason, named=True))
            effects = self._overlay.effects(entry, work, public=public)
        else:
            ask = Ask(request, task, follow_up, preference, settings.routing, work, public)
            route, effects = await self._ranked(ask, caller.owner, warnings, everything)
        if effects or request.previous.effects:
            # The log of a run that is not local-only is open to agents.
            warnings += _apply(effects, route, request, public=caller.agent or not (everything or request.local_only))
        if request.spender.run_id and request.prompt and not request.failed:
            self.decisions.record(route.choice, caller.owner, request.spender.run_id)
        route.choice.category, route.choice.complexity = task.category, task.complexity
        route.choice.preference = enum_number(Preference, preference)
        if passed_over:
            warnings.insert(0, f"Using {route.model.name}.")
        route.warning = " ".join(filter(None, [*warnings, live_settings.problem()]))
        return route

    async def explain(self, request: ExplainRouteRequest, caller: Caller) -> Choice:
        if not request.prompt.strip():
            raise TerretError(Kind.INVALID, "Give a `prompt` to route.")
        private = patterns.matcher(tuple(live_settings.current().privacy.patterns))(request.prompt)
        as_a_run = ChooseModelRequest(
            model=request.model,
            prompt=request.prompt,
            preference=request.preference,
            local_only=request.local_only or private,
            input_tokens=estimate_tokens(request.prompt),
            needs_tools=not request.wants_json,
            needs_schema=request.wants_json,
            no_exploring=True,
        )
        route = await self.choose(as_a_run, caller, everything=True)
        if private:
            route.choice.reason += " The prompt matches privacy.patterns, so it is local-only."
        route.choice.warning = " ".join(filter(None, [route.warning, route.model.warning]))
        return route.choice

    async def scoreboard(self, request: GetScoreboardRequest, caller: Caller) -> Scoreboard:
        await self._ledger.flush()
        return await scoreboard(self._pool, caller.owner, request.days)

    async def _ranked(
        self, ask: Ask, owner: str, warnings: list[str], everything: bool
    ) -> tuple[Route, list[ProfileEffect]]:
        """Also gives the effects on the models that it could have gone to, or with `everything` on all candidates."""
        request = ask.request
        offer = await self.catalog.offer(request.local_only)
        if offer.entries is not self._roster.entries:
            self._roster = Roster(offer.entries)
        roster = self._roster
        headroom = await self._budgets.headroom(owner, request.spender)
        sieve = Sieve(roster, ask, offer.problems, headroom)
        if not sieve.left.any():
            if sieve.unaffordable:
                raise await headroom.stop(sieve.unaffordable, request.input_tokens)
            raise sieve.error()

        if not request.previous.model:
            warnings += [f"A provider was passed over. {problem}" for problem in sieve.silent_providers()]
        ranking = await self._rank(roster, sieve, ask, owner, warnings, everything)
        tried = exploration.trial(ranking, self._overlay.streaks, self.dice)
        explored = await self._explore(ranking, owner) if tried is None else None
        first = next(place for place in (tried, explored, ranking.order[0]) if place is not None)
        index = int(ranking.indexes[first])
        route = Route(model=roster.entries[index].model)
        choice = route.choice
        choice.model, choice.reason, choice.has_fallback = route.model.name, ranking.reason(), len(ranking.order) > 1
        choice.exploring, choice.on_trial = explored is not None, tried is not None
        if choice.on_trial:
            choice.reason = f"{describe(ask.task)}. A trial, to see whether a measured trait still holds."
        elif choice.exploring:
            choice.reason = (
                f"{describe(ask.task)}. Exploring: little is known of it, "
                f"and it scores nearly as well as {ranking.name(ranking.order[0])}."
            )
        if problem := sieve.problem(index):
            choice.reason += f" No candidate is healthy, so it is tried anyway. {problem}"
        if roster.free_cloud[index]:
            warnings.append(f"Only a free cloud model is left, {choice.model}. Its provider may keep prompts.")
        _show_the_rest(choice, ranking, sieve, first, everything)
        if not (bearing := ranking.bearing):
            return route, []
        choice.without_traits, choice.with_traits = map(ranking.name, (ranking.without_traits, ranking.with_traits))
        told = dict.fromkeys([choice.model, choice.without_traits, choice.with_traits])
        told |= dict.fromkeys(each.model for each in choice.candidates) if everything else {}
        return route, [effect for name in told for effect in bearing.effects.get(name, ())]

    async def _rank(
        self, roster: Roster, sieve: Sieve, ask: Ask, owner: str, warnings: list[str], everything: bool
    ) -> Ranking:
        request, indexes = ask.request, np.flatnonzero(sieve.left)
        priors = roster.priors.quality(ask.task)[indexes]
        if request.needs_tools and ask.task.category != "chat":
            priors = np.where(roster.native_tools[indexes], priors, priors * _WITHOUT_NATIVE_TOOLS)
        no_choice = len(indexes) == 1 and not everything
        prompt = "" if no_choice or (ask.follow_up and len(request.prompt) <= _BARE_CHARACTERS) else request.prompt
        names = [roster.names[index] for index in indexes.tolist()]
        estimates = await self._learner.estimate(owner, prompt, ask.task.category, names, priors)
        warnings.append(estimates.problem)
        seconds = np.full(len(roster.names), np.nan)
        for name, usual in (await self._experiences.of(owner)).seconds.items():
            if name in roster.index:
                seconds[roster.index[name]] = usual
        bearing = self._overlay.bearing(roster, ask.work, public=ask.public)
        return Ranking(roster, indexes, ask, estimates, seconds[indexes], bearing)

    async def _explore(self, ranking: Ranking, owner: str) -> int | None:
        """The place of the candidate whose calls the exploration budget is to pay for."""
        request = ranking.ask.request
        place = exploration.pick(ranking, (await self._experiences.of(owner)).history, self.dice)
        if place is None:
            return None
        entry = ranking.roster.entries[ranking.indexes[place]]
        needed = max(least_cost(entry, request.input_tokens, exploring=True), ranking.cost[place])
        return place if needed <= await self._budgets.exploration_left() else None


def _apply(effects: list[ProfileEffect], route: Route, request: ChooseModelRequest, *, public: bool) -> list[str]:
    """Adapts the chosen model, and says why. Gives the warnings."""
    choice = route.choice
    own = [effect for effect in effects if effect.model == choice.model]
    adapt(route.model, own, request.fixed_tokens or request.input_tokens)
    if choice.on_trial:
        route.model.tools = route.model.declared_tools
    telling.list_effects(choice, effects, public=public)
    if not (choice.named or choice.exploring):
        choice.reason += telling.reason(choice)
    return list(telling.warnings(choice, request.previous))


def _show_the_rest(choice: Choice, ranking: Ranking, sieve: Sieve, first: int, everything: bool) -> None:
    request, roster = ranking.ask.request, ranking.roster
    places = ranking.order if everything else ranking.order[:_KEPT]
    places = [*places, first, first if ranking.previous is None else ranking.previous]
    places += [ranking.without_traits, ranking.with_traits] if ranking.bearing else []
    ranking.list_in(choice, list(dict.fromkeys(places)))

    rejections, others = [], None
    if request.failed or request.previous.model:
        notable = roster.named([request.previous.model, *(each.model for each in request.failed)])
        rejections, others = sieve.rejections(among=notable), ~notable
    rejections += sieve.rejections(None if everything else max(0, _KEPT - len(rejections)), others)
    for model, reason in rejections:
        choice.rejected.add(model=model, reason=reason)
        if model == request.previous.model and not ranking.ask.falling_back:
            choice.reason += f" The session's last model, {model}, is out: {reason}"
    choice.more_rejected = len(roster.names) - len(ranking.order) - len(rejections)
