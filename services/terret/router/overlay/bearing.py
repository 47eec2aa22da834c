"""The effects that hold now: on one model, or as arrays for a ranking."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terret.foundation import live_settings
from terret.foundation.codec import enum_number
from terret.foundation.settings.atlas import Atlas
from terret.router.choice.roster import Mask, Roster
from terret.router.entries import Entry
from terret.router.overlay.mirror import Mirror
from terret.router.overlay.rules import Work, effects_of, total_penalty
from terret.v1 import choice_pb2 as pb
from terret.v1.atlas_parts_pb2 import SUPPORT_STRONG, Profile, Support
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
    # With those in shadow too. It is `acting` itself where there are none.
    every: Weights


class Overlay:
    """With `public`, profiles that rest on local-only work are left out."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._bearings: dict[tuple[Work, bool], Bearing | None] = {}
        self._made_from: tuple[object, ...] = ()
        self._good_until = math.inf

    def effects(self, entry: Entry, work: Work | None, *, public: bool) -> list[pb.ProfileEffect]:
        if entry.model.name not in self._mirror.suspects:
            return []
        settings = live_settings.current().atlas
        if settings.overlay == "off":
            return []
        acts = settings.overlay == "on" and entry.endpoint.provider.overlay
        least = enum_number(Support, settings.overlay_support) if acts else SUPPORT_STRONG + 1
        return effects_of(entry, self._fresh(entry, public), work, least)

    def bearing(self, roster: Roster, work: Work, *, public: bool) -> Bearing | None:
        """None where no profile has an effect. It is kept until a profile, the catalog or the settings change."""
        if not self._mirror.suspects:
            return None
        settings = live_settings.current().atlas
        made_from = roster, self._mirror.version, settings
        if made_from != self._made_from or time.time() >= self._good_until:
            self._bearings, self._made_from, self._good_until = {}, made_from, math.inf
        if (work, public) not in self._bearings:
            self._bearings[work, public] = self._work_out(roster, work, public, settings)
        return self._bearings[work, public]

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

    def _work_out(self, roster: Roster, work: Work, public: bool, settings: Atlas) -> Bearing | None:
        effects = {
            name: found
            for name in self._mirror.suspects & roster.index.keys()
            if (found := self.effects(roster.entries[roster.index[name]], work, public=public))
        }
        if not effects:
            return None
        acting = {name: [effect for effect in found if effect.acting] for name, found in effects.items()}
        weights = _weights(roster, acting, settings.overlay_weight)
        every = weights if acting == effects else _weights(roster, effects, settings.overlay_weight)
        return Bearing(effects, roster.named(effects), weights, every)


def _weights(roster: Roster, effects: Mapping[str, Sequence[pb.ProfileEffect]], bound: float) -> Weights:
    weights = Weights(np.zeros(len(roster.names)), roster.named(()), roster.context.copy())
    for name, found in effects.items():
        index = roster.index[name]
        weights.penalty[index] = total_penalty(found, bound)
        weights.ruled_out[index] = any(effect.action == pb.PROFILE_ACTION_RULE_OUT for effect in found)
        weights.context[index] = min(filter(None, [weights.context[index], *(effect.context for effect in found)]))
    return weights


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
