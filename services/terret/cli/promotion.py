"""`terret skills promote`, `reject` and `rollback`."""

import shlex

from terret.cli.connection import connect
from terret.cli.editing import edit_proposal, kept_on_error
from terret.cli.listing import print_json, remark
from terret.cli.text import one_line
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.v1 import promotion_pb2 as pb


async def promote(candidate: str, edit: bool, as_json: bool) -> int:
    async with connect() as client:
        found = await client.call(pb.GetPromotionRequest(candidate_id=candidate), pb.Promotion)
        request = pb.PromoteCandidateRequest(candidate_id=found.candidate_id, draft_digest=found.draft_digest)
        promotion = await (_promote_edited(client, found, request) if edit else client.call(request, pb.Promotion))
    if promotion is None:
        remark("Nothing was edited, so the candidate still waits.")
        return 1
    said = f"Promoted {promotion.name}{' as a new version' * bool(promotion.previous_digest)}"
    said += ", with your edits, which have not been tried." if promotion.edited else "."
    said += " Only local-only sessions can use it." * promotion.local_only
    _report(promotion, f"{said} To take it back: terret skills rollback {shlex.quote(promotion.name)}", as_json)
    return 0


async def _promote_edited(
    client: Client, found: pb.Promotion, request: pb.PromoteCandidateRequest
) -> pb.Promotion | None:
    if found.status != pb.PROMOTION_STATUS_WAITING:
        status = enum_name(pb.PromotionStatus, found.status).replace("_", " ")
        raise TerretError(Kind.CONFLICT, f"This candidate does not wait for a decision: it is {status}.")
    request.text = await edit_proposal(found.draft, "SKILL.md")
    with kept_on_error(request.text, ".md"):
        return await client.call(request, pb.Promotion) if request.text else None


async def reject(candidate: str, reason: str, as_json: bool) -> None:
    async with connect() as client:
        found = await client.call(pb.GetPromotionRequest(candidate_id=candidate), pb.Promotion)
        request = pb.RejectCandidateRequest(candidate_id=found.candidate_id, reason=reason)
        promotion = await client.call(request, pb.Promotion)
    _report(promotion, f"Rejected {promotion.name or promotion.candidate_id}. It will not be proposed again.", as_json)


async def roll_back(candidate: str, as_json: bool) -> None:
    async with connect() as client:
        found = await client.call(pb.GetPromotionRequest(candidate_id=candidate, promoted=True), pb.Promotion)
        promotion = await client.call(pb.RollBackCandidateRequest(candidate_id=found.candidate_id), pb.Promotion)
    done = "Restored the earlier version of" if promotion.previous_digest else "Removed"
    if found.status == pb.PROMOTION_STATUS_ROLLED_BACK:
        done = "Nothing changed: you had already rolled back"
    _report(promotion, f"{done} {promotion.name}. The candidate will not be proposed again.", as_json)


def _report(promotion: pb.Promotion, said: str, as_json: bool) -> None:
    if as_json:
        print_json(promotion)
    else:
        print(one_line(said))
