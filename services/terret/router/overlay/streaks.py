"""How many of this replica's calls in a row have been free of the fault that a profile holds against a model.

Trials double with each, so a model that has recovered has its easy work back after about 40 sessions, and the rest once
its clean calls have cleared the profile.
"""

from collections import Counter
from collections.abc import Iterable

from terret.router.overlay.rules import RULES, is_suspect
from terret.v1.atlas_parts_pb2 import Profile
from terret.v1.call_facts_pb2 import AtlasObservation


class Streaks:
    def __init__(self) -> None:
        self._clean: Counter[str] = Counter()

    def of(self, profile_id: str) -> int:
        return self._clean[profile_id]

    def count(self, seen: AtlasObservation, profiles: Iterable[Profile]) -> None:
        for profile in filter(is_suspect, profiles):
            rule = RULES.get(profile.trait)
            if rule and profile.category in ("", seen.category) and (clean := rule.verdict(seen)) is not None:
                self._clean[profile.profile_id] = self._clean[profile.profile_id] + 1 if clean else 0

    def follow(self, before: Profile, after: Profile | None) -> None:
        """A streak lasts only while its profile improves, so that calls from before bad news do not outweigh it."""
        if before.profile_id in self._clean:
            rule = RULES[before.trait]
            if not (after and is_suspect(after) and (after.value - before.value) * (rule.worst - rule.tolerated) < 0):
                del self._clean[before.profile_id]
