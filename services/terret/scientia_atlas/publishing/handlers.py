"""The RPCs that publish."""

import asyncio
from dataclasses import dataclass

import orjson

from terret.foundation.db import Pool, page_size, take_lock
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.paging import cursor_after
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.scientia_atlas.editions import store as editions
from terret.scientia_atlas.publishing import packages, store
from terret.scientia_atlas.publishing.channels import channels
from terret.scientia_atlas.publishing.courier import Courier
from terret.scientia_atlas.publishing.plan import Plan, clean_post, make_plan, named, proposal_text
from terret.scientia_atlas.publishing.proposals import Proposals, publication_of
from terret.scientia_atlas.publishing.texts import is_address
from terret.scientia_atlas.publishing.work import Work, bars_to, load_work
from terret.v1 import publishing_pb2 as pb
from terret.v1.editions_pb2 import AtlasEdition

_SHORT_DIGEST = 12


@dataclass(frozen=True)
class PublishingHandlers:
    pool: Pool
    peers: Peers
    courier: Courier

    def table(self) -> Handlers:
        return {
            pb.PublishEditionRequest: self.publish,
            pb.ListDeliveriesRequest: self.list_deliveries,
            pb.SettleDeliveryRequest: self.settle,
            pb.GetVenuePackagesRequest: self.get_packages,
            pb.CheckPublicationProposalRequest: self.check_proposal,
            pb.SettlePublicationProposalRequest: self.settle_proposal,
        }

    async def publish(self, request: pb.PublishEditionRequest, caller: Caller) -> pb.AtlasPublication:
        post, edition = clean_post(request.post), await editions.get_edition(self.pool, request.edition_id)
        if request.digest and not (
            len(request.digest) >= _SHORT_DIGEST and edition.digest.startswith(request.digest.lower())
        ):
            raise TerretError(Kind.CONFLICT, f"The edition's digest is now {edition.digest}. Look at it again.")
        work = await load_work(self.pool, edition)
        rows = await store.deliveries(self.pool, "d.edition_id = $1", work.edition_id)
        plan = make_plan(work, request.channels, post, rows)
        plan.missing += await self._bars(edition, [parcel.channel for parcel, _ in plan.parcels])
        result = pb.AtlasPublication(edition_id=work.edition_id, digest=work.digest, missing=plan.missing)
        if not request.send:
            result.dry_run = True
            for parcel, _ in plan.parcels:
                parcel.status = pb.DELIVERY_STATUS_PLANNED
                result.deliveries.append(parcel)
        elif plan.missing:
            raise TerretError(Kind.CONFLICT, "\n".join(["It cannot be published yet.", *plan.missing]))
        else:
            publication_id = await self._store(work, plan, caller.owner)
            try:
                await Proposals(self.pool, self.peers).keep_in_step(publication_id)
            except TerretError as error:
                raise TerretError(error.kind, f"It is stored, and the approvers will be asked. {error}") from None
            finally:
                await self.courier.tell_of_change()
            made = map(store.shown, await store.deliveries(self.pool, "p.id = $1", publication_id))
            result.deliveries.extend(sorted(made, key=lambda each: list(channels()).index(each.channel)))
            result.approval_id = next((each.approval_id for each in result.deliveries), "")
        result.deliveries.extend(plan.left_alone)
        return result

    async def _bars(self, edition: AtlasEdition, venues: list[str]) -> list[str]:
        """A reason that holds for every venue is given once."""
        barred: dict[str, list[str]] = {}
        for venue, bar in (await bars_to(self.pool, self.peers, edition, venues or [""])).items():
            if bar:
                barred.setdefault(bar.reason, []).append(venue)
        return [f"{', '.join(those)}: " * (len(those) < len(venues)) + reason for reason, those in barred.items()]

    async def _store(self, work: Work, plan: Plan, owner: str) -> str:
        """The same request again keeps its approvals. Any other replaces the one that waits."""
        parcels = [parcel for parcel, _ in plan.parcels]
        text, waiting = proposal_text(work, parcels), "edition_id = $2 AND status = 'waiting'"
        async with self.pool.acquire() as connection, connection.transaction():
            await take_lock(connection, "publications")
            query = f"SELECT id FROM publications WHERE owner = $1 AND {waiting} AND proposal = $3"
            if same := await connection.fetchval(query, owner, work.edition_id, text):
                return str(same)
            await store.void(connection, "A later request has replaced it.", waiting, work.edition_id)
            query = "SELECT true FROM deliveries WHERE id = ANY ($1) AND status NOT IN ('stopped', 'failed')"
            if await connection.fetchval(query, [parcel.delivery_id for parcel in parcels]):
                raise TerretError(Kind.CONFLICT, "An earlier request has just been approved. Look at its deliveries.")
            publication_id, destinations = new_id("pub"), {parcel.channel: parcel.destination for parcel in parcels}
            await connection.execute(
                "INSERT INTO publications VALUES ($1, $2, $3, $4, $5, $6)",
                *(publication_id, owner, work.edition_id, work.digest, text, orjson.dumps(destinations).decode()),
            )
            await store.add_deliveries(connection, publication_id, plan.parcels)
        return publication_id

    async def check_proposal(
        self, request: pb.CheckPublicationProposalRequest, _caller: Caller
    ) -> pb.CheckPublicationProposalResponse:
        if request.edit:
            raise TerretError(Kind.INVALID, "A publication cannot be edited here. Deny it, and say what to change.")
        publication_id = publication_of(request.approval)
        if reason := await store.objection(self.pool, publication_id):
            await self.courier.tell_of_change()
            raise TerretError(Kind.CONFLICT, f"{reason} Nothing was approved.")
        rows = await store.deliveries(self.pool, "p.id = $1", publication_id)
        edition = await editions.get_edition(self.pool, rows[0]["edition_id"])
        if bars := await self._bars(edition, [row["channel"] for row in rows]):
            raise TerretError(Kind.CONFLICT, "\n".join([*bars, "Nothing was approved."]))
        return pb.CheckPublicationProposalResponse()

    async def settle_proposal(
        self, request: pb.SettlePublicationProposalRequest, _caller: Caller
    ) -> pb.SettlePublicationProposalResponse:
        await Proposals(self.pool, self.peers).take_decision(request.approval)
        await self.courier.tell_of_change()
        return pb.SettlePublicationProposalResponse()

    async def list_deliveries(self, request: pb.ListDeliveriesRequest, _caller: Caller) -> pb.ListDeliveriesResponse:
        size, place = page_size(request.limit), "(p.id || '/' || d.channel) COLLATE \"C\""
        only = request.edition_id and (await editions.get_edition(self.pool, request.edition_id)).edition_id
        where = f"$1 IN ('', d.edition_id) AND ($2 = '' OR {place} < $2) ORDER BY {place} DESC LIMIT $3"
        rows = await store.deliveries(self.pool, where, only, request.cursor, size + 1)
        cursor = cursor_after(rows, size, lambda last: f"{last['publication_id']}/{last['channel']}")
        return pb.ListDeliveriesResponse(deliveries=map(store.shown, rows[:size]), next_cursor=cursor)

    async def settle(self, request: pb.SettleDeliveryRequest, caller: Caller) -> pb.AtlasDelivery:
        if request.outcome not in (pb.DELIVERY_OUTCOME_ARRIVED, pb.DELIVERY_OUTCOME_NOT_ARRIVED):
            raise TerretError(Kind.INVALID, "outcome is arrived or not_arrived.")
        arrived = request.outcome == pb.DELIVERY_OUTCOME_ARRIVED
        if request.url and not (arrived and is_address(request.url)):
            raise TerretError(Kind.INVALID, "url is the http or https address of a delivery that arrived.")
        if not (rows := await store.deliveries(self.pool, "d.id = $1", request.delivery_id)):
            raise TerretError(Kind.NOT_FOUND, "There is no such delivery. `terret atlas deliveries` lists them.")
        row = rows[0]
        if arrived and not channels()[row["channel"]].is_its_address(request.url, store.shown(row)):
            raise TerretError(Kind.INVALID, "Posts will link to it, so give its DOI's or its release's url.")
        reason = "" if arrived else await store.objection(self.pool, row["publication_id"])
        if not await self.pool.fetchval(
            """UPDATE deliveries SET status = $3, problem = $4, url = $5, settled_by = $6, risked_at = NULL,
                   failures = '{}', due_at = now(), delivered_at = CASE WHEN $3 = 'delivered' THEN now() END
               WHERE id = $1 AND publication_id = $2 AND status IN ('unknown', 'failed') RETURNING true""",
            *(row["id"], row["publication_id"], "delivered" if arrived else "stopped" if reason else "queued"),
            *(reason, request.url, caller.owner),
        ):
            raise TerretError(Kind.CONFLICT, "Only a delivery that is unknown or failed can be settled.")
        settled = store.shown((await store.deliveries(self.pool, "d.id = $1", row["id"]))[0])
        await self.courier.tell_of_change()
        return settled

    async def get_packages(self, request: pb.GetVenuePackagesRequest, _caller: Caller) -> pb.VenuePackages:
        venues = named(request.venues or list(packages.VENUES), list(packages.VENUES), "venue")
        edition = await editions.get_edition(self.pool, request.edition_id)
        work = await load_work(self.pool, edition)
        # The latest, since a sandbox's record comes before the real one. An earlier revision's says something else.
        where = """d.edition_id = $1 AND p.digest = $2 AND d.status = 'delivered' AND d.channel IN ('zenodo', 'github')
                   ORDER BY d.channel DESC, d.delivered_at DESC"""
        link = next((row["url"] for row in await store.deliveries(self.pool, where, work.edition_id, work.digest)), "")
        result = pb.VenuePackages(edition_id=work.edition_id, digest=work.digest)
        for venue, bar in (await bars_to(self.pool, self.peers, edition, venues)).items():
            if bar and not bar.for_now:
                # No approver sees a package, and its claims may rest on work that has become local-only.
                result.packages.add(venue=venue, missing=[bar.reason])
                continue
            package = await asyncio.to_thread(packages.write, venue, work, link)
            package.missing.extend([bar.reason] if bar else [])
            result.packages.append(package)
        return result
