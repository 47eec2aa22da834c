"""Stores observations, and adds their measures to the windows of each trait."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime

import orjson

from terret.foundation.db import Connection
from terret.foundation.ids import new_id
from terret.scientia_atlas.observations.windowing import Cutter
from terret.scientia_atlas.observations.withdrawal import withdraw
from terret.scientia_atlas.traits.definitions import TRAITS
from terret.scientia_atlas.traits.learning import profile_id
from terret.scientia_atlas.traits.store import Edit
from terret.scientia_atlas.traits.windows import PUT_WINDOW, Sample, put_samples, read_samples, window_row
from terret.v1.call_facts_pb2 import AtlasObservation, CallFact

# The trait of which each of an observation's measures is a sample.
MEASURES = {
    "error": "error_rate",
    "quota": "quota_rate",
    "refusal": "refusal_rate",
    "malformed_call": "malformed_call_rate",
    "json_violation": "json_violation_rate",
    "truncation": "truncation_rate",
    "latency": "latency",
    "cost_deviation": "cost_deviation",
    "grounded": "grounding_pass_rate",
}
# The id of each profile's window that is still being filled.
_FILLING = "win_filling"


async def record(edit: Edit, facts: Sequence[CallFact]) -> None:
    """An observation that is stored already changes nothing."""
    samples: dict[str, list[Sample]] = defaultdict(list)
    ids: dict[tuple[str, ...], str] = {}
    for fact in await _store(edit, facts):
        seen = fact.observation
        subject = seen.subject
        origin = fact.owner, _session(seen), seen.local_only, seen.version
        for category, key, value in _measures(seen):
            if (place := (subject.endpoint, subject.model, category, key)) not in ids:
                ids[place] = profile_id(subject, category, key)
                await edit.enrol(subject, category, key)
            samples[ids[place]].append(Sample(seen.time.seconds, value, *origin))
    await fill(edit, samples)


def _session(seen: AtlasObservation) -> str:
    """A judge's call names only its run, whose id then stands in, and is withdrawn with the run's session."""
    return seen.session_id or seen.run_id


def _measures(seen: AtlasObservation) -> Iterator[tuple[str, str, float]]:
    for field, value in seen.ListFields():
        if key := MEASURES.get(field.name):
            trait = TRAITS[key]
            for category in ("", seen.category) if trait.by_category and seen.category else ("",):
                yield category, key, min(float(value), trait.most)


async def _store(edit: Edit, facts: Sequence[CallFact]) -> list[CallFact]:
    """Gives those that are new, and whose session is not deleted."""
    connection, each = edit.connection, [fact.observation for fact in facts]
    # A local-only call shows that its session is so now, before any run's fact can say it.
    await withdraw(edit, {_session(seen) for seen in each if seen.local_only}, deleted=False)
    query = "SELECT session_id, deleted FROM withdrawn_sessions WHERE session_id = ANY($1)"
    withdrawn = {row[0]: row[1] for row in await connection.fetch(query, [*map(_session, each)])}
    kept = {fact.observation.observation_id: fact for fact in facts if not withdrawn.get(_session(fact.observation))}
    rows = []
    for named, fact in kept.items():
        seen = fact.observation
        seen.local_only |= _session(seen) in withdrawn
        place = _session(seen), seen.run_id, seen.subject.model
        rows.append((named, fact.owner, seen.local_only, *place, seen.time.ToDatetime(UTC), seen.SerializeToString()))
    added = await connection.fetch(
        """WITH added AS (
               INSERT INTO observations SELECT * FROM unnest($1::observations[]) ON CONFLICT DO NOTHING
               RETURNING id, owner, at
           ), called AS (
               INSERT INTO callers SELECT owner, max(at) FROM added GROUP BY owner
               ON CONFLICT (owner) DO UPDATE SET at = greatest(callers.at, excluded.at))
           SELECT id FROM added""",
        rows,
    )
    new = {row["id"] for row in added}
    return [fact for named, fact in kept.items() if named in new]


async def fill(edit: Edit, samples: Mapping[str, Collection[Sample]], now: float = 0) -> None:
    """Adds the samples to their profiles' windows, and closes those that are full, or due at `now`."""
    connection = edit.connection
    several = await _has_several_users(connection)
    rows = await connection.fetch(
        """SELECT profiles.id, trait, leanings, samples, EXISTS (
               SELECT FROM windows WHERE profile_id = profiles.id AND closes_at IS NULL AND any_open) AS settled
           FROM profiles LEFT JOIN windows ON profile_id = profiles.id AND closes_at IS NOT NULL
           WHERE profiles.id = ANY($1)""",
        list(samples),
    )
    closed: list[tuple[object, ...]] = []
    for row in rows:
        named, filling = row["id"], read_samples(row["samples"] or b"[]")
        if row["trait"] not in TRAITS:
            await put_samples(connection, named, _FILLING, [], one_user=False, closes_at=None)
            continue
        cutter = Cutter(TRAITS[row["trait"]], several, filling, orjson.loads(row["leanings"]))
        for sample in samples[named]:
            cutter.add(sample)
        cutter.close_if_due(now)
        closed += [window_row(named, new_id("win"), each.samples, each.one_user) for each in cutter.closed]
        closes_at = datetime.fromtimestamp(cutter.closes_at or 0, UTC)
        await put_samples(connection, named, _FILLING, cutter.filling, one_user=False, closes_at=closes_at)
        if cutter.closed and several:
            leanings = orjson.dumps(cutter.leanings).decode()
            await connection.execute("UPDATE profiles SET leanings = $2 WHERE id = $1", named, leanings)
        # Until its first window closes, a profile shows the one that is being filled.
        if cutter.closed or not (row["settled"] or (await _is_settled_locally(connection, named, samples[named]))):
            edit.touched.add(named)
    if closed:
        await connection.executemany(PUT_WINDOW, closed)


async def _is_settled_locally(connection: Connection, named: str, added: Collection[Sample]) -> bool:
    query = "SELECT EXISTS (SELECT FROM windows WHERE profile_id = $1 AND closes_at IS NULL)"
    return all(each.local_only for each in added) and bool(await connection.fetchval(query, named))


async def _has_several_users(connection: Connection) -> bool:
    query = "SELECT count(*) > 1 FROM (SELECT FROM callers WHERE at > now() - interval '7 days' LIMIT 2) AS recent"
    return bool(await connection.fetchval(query))
