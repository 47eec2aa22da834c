"""`terret atlas regret`, `override`, `judgements` and `calibrate`."""

from terret.cli.connection import start_and_connect
from terret.cli.listing import local_time, print_json, print_list, remark
from terret.cli.text import one_line, shorten, well_formed
from terret.foundation.codec import enum_name
from terret.v1 import atlas_findings_pb2 as pb
from terret.v1.atlas_gate_parts_pb2 import WORTHINESS_ABSTAIN, WORTHINESS_PUBLISH, Worthiness

_DECISIONS = {"publish": WORTHINESS_PUBLISH, "abstain": WORTHINESS_ABSTAIN}


async def regret(target_id: str, should_have: str, reason: str, about: str, as_json: bool) -> None:
    request = pb.RecordRegretRequest(
        target_id=target_id, should_have=_DECISIONS[should_have], reason=well_formed(reason), about=about.lower()
    )
    await _record(request, "`terret atlas calibrate` shows what it would change.", as_json)


async def override(edition_id: str, decision: str, reason: str, as_json: bool) -> None:
    request = pb.OverrideGateRequest(target_id=edition_id, decision=_DECISIONS[decision], reason=well_formed(reason))
    await _record(request, f"It says {decision} until the edition's text changes or a red line is crossed.", as_json)


async def _record(request: pb.RecordRegretRequest | pb.OverrideGateRequest, then: str, as_json: bool) -> None:
    async with await start_and_connect() as client:
        made = await client.call(request, pb.GateJudgement)
    if as_json:
        print_json(made)
    else:
        print(f"Recorded {made.judgement_id}. The gate said {enum_name(Worthiness, made.gate_decision)}. {then}")


async def list_all(cursor: str, as_json: bool) -> None:
    async with await start_and_connect() as client:
        listed = await client.call(pb.ListGateJudgementsRequest(cursor=cursor), pb.ListGateJudgementsResponse)
    rows = [
        [
            *(local_time(each.created_at), each.kind, each.target_id),
            *(enum_name(Worthiness, each.gate_decision), enum_name(Worthiness, each.decision)),
            *(each.by, shorten(one_line(each.reason), 60)),
        ]
        for each in listed.judgements
    ]
    header = ["WHEN", "KIND", "OF", "GATE", "PERSON", "BY", "REASON"]
    print_list(listed.judgements, header, rows, "There is no regret or override.", listed.next_cursor, as_json)


async def calibrate(as_json: bool) -> None:
    async with await start_and_connect() as client:
        proposed = await client.call(pb.ProposeGateWeightsRequest(), pb.GateCalibration)
    if as_json:
        print_json(proposed)
        return
    print(proposed.text, end="")
    remark(
        proposed.reason + " To take the patch, review it and `git apply` it in Terret's source." * bool(proposed.text)
    )
