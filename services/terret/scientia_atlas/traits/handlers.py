"""The RPCs that read traits and profiles."""

import asyncio
from dataclasses import dataclass

from terret.foundation.db import page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import bad_cursor
from terret.foundation.rpc import Caller, Handlers
from terret.scientia_atlas.observations.notes import notes_on
from terret.scientia_atlas.traits.calibration import calibrate
from terret.scientia_atlas.traits.definitions import TRAITS, VERSION, Trait, find_trait
from terret.scientia_atlas.traits.kalman import course, measured
from terret.scientia_atlas.traits.store import Evidence, column
from terret.scientia_atlas.traits.windows import evidence_of
from terret.v1 import atlas_traits_pb2 as pb
from terret.v1.atlas_parts_pb2 import Profile

_HISTORY_WINDOWS = 500
_MODELS_FITTED = 20
_CHANGES_A_PAGE = 1000


@dataclass(frozen=True)
class TraitHandlers:
    evidence: Evidence

    def table(self) -> Handlers:
        return {
            pb.ListAtlasTraitsRequest: self.traits,
            pb.ListAtlasProfilesRequest: self.profiles,
            pb.GetAtlasProfileRequest: self.profile,
            pb.FitAtlasNoiseRequest: self.fit,
            pb.ListLearnedProfilesRequest: self.changes,
        }

    async def traits(self, _request: pb.ListAtlasTraitsRequest, _caller: Caller) -> pb.ListAtlasTraitsResponse:
        return pb.ListAtlasTraitsResponse(traits=map(_described, TRAITS.values()), version=VERSION)

    async def profiles(self, request: pb.ListAtlasProfilesRequest, caller: Caller) -> pb.ListAtlasProfilesResponse:
        limit, shown, pool = page_size(request.limit), column(not caller.agent), self.evidence.pool
        if request.trait:
            find_trait(request.trait)
        after = ("",) * 4
        if request.cursor:
            last = await pool.fetchrow("SELECT model, trait, category, id FROM profiles WHERE id = $1", request.cursor)
            if not last:
                raise bad_cursor()
            after = tuple(last)
        rows = await pool.fetch(
            f"""SELECT {shown} FROM profiles
                WHERE {shown} IS NOT NULL AND $1 IN ('', model) AND $2 IN ('', trait) AND (category = $3 OR $4)
                    AND (model, trait, category, id) > ($6, $7, $8, $9)
                ORDER BY model, trait, category, id LIMIT $5""",
            *(request.model, request.trait, request.category, request.all_categories, limit + 1, *after),
        )
        found = [Profile.FromString(row[0]) for row in rows[:limit]]
        used = await pool.fetch(f"SELECT DISTINCT category FROM profiles WHERE {shown} IS NOT NULL ORDER BY 1")
        return pb.ListAtlasProfilesResponse(
            profiles=found,
            next_cursor=found[-1].profile_id if rows[limit:] else "",
            categories=[row[0] for row in used if row[0]],
        )

    async def profile(self, request: pb.GetAtlasProfileRequest, caller: Caller) -> pb.GetAtlasProfileResponse:
        local_only, pool = not caller.agent, self.evidence.pool
        bundle = await self.evidence.bundle(request.profile_id, local_only)
        if bundle is None:
            raise TerretError(Kind.NOT_FOUND, "There is no such profile.")
        profile, trait = bundle.profile, TRAITS[bundle.profile.trait]
        windows = await evidence_of(pool, trait, profile.profile_id, local_only, _HISTORY_WINDOWS + 1)
        estimates = dict(zip((each.window_id for each in windows), course(trait, windows), strict=True))
        # The bundle's own course ends the history, so that its last point is the profile.
        estimates[bundle.windows[-1].window_id] = course(trait, bundle.windows)[-1]
        history = [
            pb.AtlasHistoryPoint(
                window_id=window.window_id,
                time=window.ended,
                value=(estimate := estimates[window.window_id]).value,
                low=estimate.low,
                high=estimate.high,
                measured=measured(trait, window.samples),
                samples=len(window.samples),
                drifted=estimate.value_before is not None,
                at_least=estimate.at_least,
            )
            for window in windows[-_HISTORY_WINDOWS:]
        ]
        return pb.GetAtlasProfileResponse(
            profile=profile,
            trait=_described(trait),
            windows=bundle.windows,
            history=history,
            history_shortened=len(windows) > _HISTORY_WINDOWS,
            notes=await notes_on(pool, profile.subject.model, trait=trait.key, local_only=local_only),
        )

    async def fit(self, request: pb.FitAtlasNoiseRequest, _caller: Caller) -> pb.AtlasNoiseFit:
        trait, pool = find_trait(request.trait), self.evidence.pool
        rows = await pool.fetch(
            """SELECT id FROM profiles WHERE trait = $1 AND category = '' AND open IS NOT NULL
               ORDER BY position DESC LIMIT $2""",
            *(trait.key, _MODELS_FITTED),
        )
        histories = [await evidence_of(pool, trait, row["id"], local_only=False) for row in rows]
        fitted = await asyncio.to_thread(calibrate, trait, histories)
        return pb.AtlasNoiseFit(
            trait=trait.key,
            windows=sum(map(len, histories)),
            measurement_noise=fitted.measurement_noise,
            process_noise=fitted.process_noise,
        )

    async def changes(self, request: pb.ListLearnedProfilesRequest, _caller: Caller) -> pb.ListLearnedProfilesResponse:
        rows = await self.evidence.pool.fetch(
            "SELECT id, whole, position FROM profiles WHERE position > $1 ORDER BY position LIMIT $2",
            *(request.after_position, _CHANGES_A_PAGE),
        )
        return pb.ListLearnedProfilesResponse(
            profiles=[Profile.FromString(row["whole"]) for row in rows if row["whole"]],
            removed_ids=[row["id"] for row in rows if not row["whole"]],
            position=rows[-1]["position"] if rows else request.after_position,
        )


def _described(trait: Trait) -> pb.AtlasTrait:
    return pb.AtlasTrait(**trait.model_dump(exclude={"version"}))
