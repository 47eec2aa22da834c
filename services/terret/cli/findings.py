"""`terret atlas findings`, `finding`, `contradictions` and `resolve`."""

from terret.cli.connection import start_and_connect
from terret.cli.listing import local_time, print_fields, print_json, print_list, print_table
from terret.cli.text import one_line, shorten, well_formed
from terret.foundation.codec import enum_name
from terret.v1 import atlas_findings_pb2 as pb
from terret.v1 import atlas_gate_parts_pb2 as parts
from terret.v1.novelty_pb2 import NoveltyVerdict


async def list_findings(model: str, earlier: bool, cursor: str, as_json: bool) -> None:
    async with await start_and_connect() as client:
        request = pb.ListAtlasFindingsRequest(model=well_formed(model), all=earlier, cursor=cursor)
        listed = await client.call(request, pb.ListAtlasFindingsResponse)
    rows = [
        [
            each.finding_id,
            local_time(each.created_at),
            str(len(each.claims)),
            enum_name(NoveltyVerdict, each.novelty.verdict),
            each.title + " (superseded)" * bool(each.superseded_by) + " (withdrawn)" * each.withdrawn,
        ]
        for each in listed.findings
    ]
    none = "There is not enough evidence for a finding yet. `terret atlas probe` gathers some."
    print_list(listed.findings, ["ID", "MADE", "CLAIMS", "NOVELTY", "FINDING"], rows, none, listed.next_cursor, as_json)


async def show(finding_id: str, search: bool, local_only: bool, as_json: bool) -> None:
    async with await start_and_connect() as client:
        if search:
            asked = pb.SearchFindingNoveltyRequest(finding_id=finding_id, local_only=local_only)
            weighed = await client.call(asked, pb.WeighedFinding)
        else:
            weighed = await client.call(pb.GetAtlasFindingRequest(finding_id=finding_id), pb.WeighedFinding)
    if as_json:
        print_json(weighed)
        return
    finding, novelty = weighed.finding, weighed.finding.novelty
    nearest = f"It overlaps by {novelty.overlap:.2f} with {novelty.nearest or 'a document in a library'}."
    print_fields(
        {
            "Finding": finding.title,
            "Made": local_time(finding.created_at),
            "Supersedes": finding.supersedes,
            "Superseded by": finding.superseded_by,
            "Withdrawn": "Too little of its evidence is left." * finding.withdrawn,
            "Claims": [claim.text for claim in finding.claims],
            "Novelty": [enum_name(NoveltyVerdict, novelty.verdict), nearest * bool(novelty.compared), *novelty.gaps],
            "Disputed": [f"{each.contradiction_id}: {shorten(each.text, 200)}" for each in weighed.contradictions],
        }
    )
    print()
    print_gate(weighed.gate)


def print_gate(gate: parts.GateResult) -> None:
    print_fields(
        {
            "Gate": f"{enum_name(parts.Worthiness, gate.decision)}. {gate.reason}",
            "Score": f"{gate.score:.3f}, with claim coverage {gate.claim_coverage:.2f} "
            f"and replayability {gate.replayability:.2f}",
            "Red lines": [text for line in gate.red_lines for text in (f"{line.title}: {line.detail}", line.remedy)],
        }
    )
    print()
    rows = [[each.name, f"{each.weight:g}", f"{each.value:.2f}", each.basis] for each in gate.scores]
    print_table(["SCORE", "WEIGHT", "VALUE", "FROM"], rows)
    if gate.wanted:
        print("\nWanted")
    for want in gate.wanted:
        print(f"  {one_line(want.what)}\n    {one_line(want.how)}")


async def list_contradictions(resolved: bool, cursor: str, as_json: bool) -> None:
    async with await start_and_connect() as client:
        listed = await client.call(
            pb.ListContradictionsRequest(all=resolved, cursor=cursor), pb.ListContradictionsResponse
        )
    rows = [
        [
            each.contradiction_id,
            f"{each.model or each.provider} {each.trait}",
            shorten(one_line(f"{each.kind} by {each.raised_by}: {each.text}"), 70),
            each.resolved_by and shorten(one_line(f"{each.resolved_by}: {each.resolution}"), 50),
        ]
        for each in listed.contradictions
    ]
    header = ["ID", "ABOUT", "RAISED", "RESOLVED"]
    print_list(listed.contradictions, header, rows, "Nothing is disputed.", listed.next_cursor, as_json)


async def resolve(contradiction_id: str, resolution: str, as_json: bool) -> None:
    request = pb.ResolveContradictionRequest(contradiction_id=contradiction_id, resolution=well_formed(resolution))
    async with await start_and_connect() as client:
        resolved = await client.call(request, pb.Contradiction)
    if as_json:
        print_json(resolved)
    else:
        print(f"Resolved by {resolved.resolved_by}.")
