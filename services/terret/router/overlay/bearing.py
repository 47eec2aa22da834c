"""The effects that hold now: on one model, or as arrays for a ranking."""

import math
import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terret.foundation import live_settings
from terret.foundation.codec import enum_number
from terret.router.choice.roster import Mask, Roster
from terret.router.entries import Entry
from terret.router.overlay.mirror import Mirror
from terret.router.overlay.rules import NEVER, Work, effects_of, total_penalty
from terret.v1 import choice_pb2 as pb
from terret.v1.atlas_parts_pb2 import Profile, Support
from terret.v1.models_pb2 import Model

# A run cannot work in less.
_LEAST_CONTEXT = 4000


@dataclass(frozen=True)
class Weights:
    """In the order of the roster."""

    penalty: NDArray[np.float64]
    ruled_out: Mask
    context: NDArray[np.int_]


@dataclass(frozen=True)
class Bearing:
    """How the profiles bear on one kind of work."""

    effects: Mapping[str, Sequence[pb.ProfileEffect]]
    touched: Mask
    acting: Weights
    # With those in shadow too.
    every: Weights


@dataclass
class _Sheet:
    bearing: Bearing
    # Of the mirror, when it was last brought up to date.
    version: int = 0


class Overlay:
    """With `public`, profiles that rest on local-only work are left out."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._sheets: dict[tuple[Work, bool], _Sheet] = {}
        self._made_from: tuple[object, ...] = ()
        self._good_until = math.inf
        self.streaks = mirror.streaks

    def effects(self, entry: Entry, work: Work | None, *, public: bool) -> list[pb.ProfileEffect]:
        if entry.model.name not in self._mirror.suspects:
            return []
        settings = live_settings.current().atlas
        if settings.overlay == "off":
            return []
        acts = settings.overlay == "on" and entry.endpoint.provider.overlay
        least = enum_number(Support, settings.overlay_support) if acts else NEVER
        return effects_of(entry, self._fresh(entry, public), work, least)

    def bearing(self, roster: Roster, work: Work, *, public: bool) -> Bearing | None:
        """None where no profile has an effect. It is kept until a profile, the catalog or the settings change."""
        if not self._mirror.suspects:
            return None
        settings = live_settings.current().atlas
        if (roster, settings) != self._made_from or time.time() >= self._good_until:
            self._sheets, self._made_from, self._good_until = {}, (roster, settings), math.inf
        if not (sheet := self._sheets.get((work, public))):
            sheet = self._sheets[work, public] = _Sheet(Bearing({}, roster.named(()), _plain(roster), _plain(roster)))
        if sheet.version != self._mirror.version:
            self._update(sheet, roster, work, public, settings.overlay_weight)
        return sheet.bearing if sheet.bearing.effects else None

    def _fresh(self, entry: Entry, public: bool) -> list[Profile]:
        now = time.time()
        fresh = [
            profile
            for profile in self._mirror.of(entry.model.name)
            if profile.expires_at.seconds > now
            and profile.subject.endpoint == entry.model.endpoint
            and not (public and profile.local_only)
        ]
        self._good_until = min([self._good_until, *(profile.expires_at.seconds for profile in fresh)])
        return fresh

    def _update(self, sheet: _Sheet, roster: Roster, work: Work, public: bool, bound: float) -> None:
        """Only for the models whose profiles have changed. A ranking under way keeps the bearing that it has."""
        suspects, bearing = self._mirror.suspects, sheet.bearing
        changed = {name for name, version in suspects.items() if version > sheet.version}
        effects, acting, every = dict(bearing.effects), deepcopy(bearing.acting), deepcopy(bearing.every)
        for name in (changed | (effects.keys() - suspects.keys())) & roster.index.keys():
            index = roster.index[name]
            found = effects[name] = self.effects(roster.entries[index], work, public=public)
            _weigh(every, index, roster, found, bound)
            _weigh(acting, index, roster, [effect for effect in found if effect.acting], bound)
            if not found:
                del effects[name]
        sheet.bearing, sheet.version = Bearing(effects, roster.named(effects), acting, every), self._mirror.version


def _plain(roster: Roster) -> Weights:
    return Weights(np.zeros(len(roster.names)), roster.named(()), roster.context.copy())


def _weigh(weights: Weights, index: int, roster: Roster, effects: Sequence[pb.ProfileEffect], bound: float) -> None:
    weights.penalty[index] = total_penalty(effects, bound)
    weights.ruled_out[index] = any(effect.action == pb.PROFILE_ACTION_RULE_OUT for effect in effects)
    weights.context[index] = min([roster.context[index], *(effect.context for effect in effects if effect.context)])


def adapt(model: Model, effects: Sequence[pb.ProfileEffect], fixed_tokens: int = 0) -> None:
    """Changes the model as the acting effects say. Its context keeps twice the room of what cannot be compacted."""
    for effect in effects:
        if effect.acting and effect.action == pb.PROFILE_ACTION_CONSTRAIN_TOOLS:
            model.tools = False
        elif effect.acting and effect.action == pb.PROFILE_ACTION_LOWER_CONTEXT:
            usable = max(effect.context, _LEAST_CONTEXT)
            # By doubling, so that a session's context does not change with each prompt's length.
            while usable < 2 * fixed_tokens:
                usable *= 2
            model.context = min(model.context, usable)
