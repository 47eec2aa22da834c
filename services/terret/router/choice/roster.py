"""The catalog as arrays, worked out once so that a choice is quick."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from terret.foundation.policy import allows_model
from terret.router.budgets import least_cost
from terret.router.choice.cards import facts_of, make_cards
from terret.router.choice.priors import Priors
from terret.router.choice.tradeoff import blend
from terret.router.entries import Entry

Mask = NDArray[np.bool_]


class Roster:
    """Everything is in the order of `entries`, which is that of the settings."""

    def __init__(self, entries: tuple[Entry, ...]) -> None:
        self.entries = entries
        self.names = [entry.model.name for entry in entries]
        self.index = {name: index for index, name in enumerate(self.names)}
        self.provider = np.array([entry.model.provider for entry in entries], dtype=str)
        self._dearest_first: dict[int, list[list[int]]] = {}
        self._barred: tuple[tuple[str, ...], Mask] = (), np.zeros(len(entries), dtype=bool)
        self.context = np.array([entry.model.context for entry in entries])
        # NaN is unknown.
        self.input_price = np.array([entry.prices.input if entry.prices else np.nan for entry in entries])
        self.output_price = np.array([entry.prices.output if entry.prices else np.nan for entry in entries])
        self.price = blend(self.input_price, self.output_price)

        known = [None if math.isnan(price) else price for price in self.price.tolist()]
        self.cards = make_cards([facts_of(entry, price) for entry, price in zip(entries, known, strict=True)])
        self.priors = Priors(self.cards)
        self.strength = np.array([card.strength for card in self.cards])
        self.toy = _mask(card.toy for card in self.cards)
        self.role_play = _mask(card.role_play for card in self.cards)
        self.unfit = _mask(card.unfit for card in self.cards)

        self.local = _mask(entry.model.local for entry in entries)
        self.native_tools = _mask(entry.model.tools for entry in entries)
        self.blind = _mask(not entry.model.images for entry in entries)
        self.sighted = _mask(entry.takes_images for entry in entries)
        self.no_schemas = _mask(entry.schemas is False for entry in entries)
        self.by_default = _mask(entry.by_default for entry in entries)
        with_favourite = {entry.model.provider for entry in entries if entry.preferred}
        self.superseded = _mask(entry.model.provider in with_favourite and not entry.preferred for entry in entries)

        self.free_cloud: Mask = (self.price == 0) & ~self.local
        if self.free_cloud[self.by_default].all():
            # Someone who has nothing else, and wrote these into the settings, means them to be used.
            self.free_cloud &= _mask(not entry.configured for entry in entries)

    def dearest_first(self, input_tokens: int) -> list[list[int]]:
        """Each provider's models, by what a budget must have left for them. It is kept, so give a round number."""
        if input_tokens not in self._dearest_first:
            costs = np.array([least_cost(entry, input_tokens) for entry in self.entries])
            order = np.argsort(-costs, kind="stable")
            self._dearest_first[input_tokens] = [
                order[self.provider[order] == name].tolist() for name in np.unique(self.provider)
            ]
        return self._dearest_first[input_tokens]

    def barred(self, allowed: tuple[str, ...]) -> Mask:
        if allowed != self._barred[0]:
            self._barred = allowed, _mask(not allows_model(name, allowed) for name in self.names)
        return self._barred[1]

    def named(self, names: Iterable[str]) -> Mask:
        """The models that have one of these names, or whose provider has."""
        mask = np.zeros(len(self.names), dtype=bool)
        for name in names:
            if name in self.index:
                mask[self.index[name]] = True
            elif "/" not in name:
                mask |= self.provider == name
        return mask


def _mask(flags: Iterable[object]) -> Mask:
    return np.array([bool(flag) for flag in flags], dtype=bool)
