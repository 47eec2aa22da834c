"""Words for what the grounding gate found."""

from collections.abc import Iterator

from terret.cli.text import one_line, shorten
from terret.v1 import grounding_parts_pb2 as pb

_MARKS = {pb.CLAIM_VERDICT_SUPPORTED: "✓", pb.CLAIM_VERDICT_CONTRADICTED: "✗", pb.CLAIM_VERDICT_NO_EVIDENCE: "?"}


def claim_lines(claim: pb.Claim) -> Iterator[str]:
    yield f"{_MARKS[claim.verdict]} {shorten(one_line(claim.text), 200)}"
    yield from (f"    {one_line(fault.text)}" for fault in claim.faults)


def faulty(grounding: pb.Grounding) -> list[pb.Claim]:
    return [claim for claim in grounding.claims if any(f.kind != pb.FAULT_KIND_UNJUDGED for f in claim.faults)]
