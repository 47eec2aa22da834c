"""`terret research check`."""

from pathlib import Path

from terret.cli.connection import start_and_connect
from terret.cli.listing import print_json
from terret.cli.private_files import is_local_only
from terret.cli.text import one_line, well_formed
from terret.cli.text_files import read_text
from terret.cli.verdicts import claim_lines, faulty
from terret.foundation.codec import enum_name
from terret.foundation.declarations import MAX_REQUEST_BYTES
from terret.v1.grounding_parts_pb2 import GATE_DECISION_ANSWER, GateDecision
from terret.v1.grounding_pb2 import CheckTextRequest, CheckTextResponse

# No fault was found, but not every claim was judged.
INCOMPLETE = 3


async def check(text: str, sources: list[str], model: str, local_only: bool, no_judge: bool, as_json: bool) -> int:
    local_only |= is_local_only(*(name for name in (text, *sources) if name != "-"))
    request = CheckTextRequest(
        text=read_text(text, MAX_REQUEST_BYTES), model=model, local_only=local_only, without_judge=no_judge
    )
    for name in sources:
        request.sources.add(name=well_formed(Path(name).name), text=read_text(name, MAX_REQUEST_BYTES))
    async with await start_and_connect() as client:
        checked = await client.call(request, CheckTextResponse)
    grounding = checked.grounding
    if as_json:
        print_json(checked)
    else:
        for claim in grounding.claims:
            print(*claim_lines(claim), sep="\n")
        decision = enum_name(GateDecision, grounding.decision).capitalize()
        print("\n" * bool(grounding.claims) + one_line(f"{decision}: {grounding.reason} {grounding.problem}"))
    if grounding.decision == GATE_DECISION_ANSWER:
        return 0
    return INCOMPLETE if grounding.problem and not faulty(grounding) else 1
