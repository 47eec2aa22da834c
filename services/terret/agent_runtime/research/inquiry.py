"""What a research run does besides the usual steps. It answers only once it has sources, and keeps its report.

If the model answers while the session has no sources, the question itself is first put to each search that it has not
tried.
"""

import secrets

import orjson

from terret.agent_runtime.grounding import gate
from terret.agent_runtime.research import wording
from terret.agent_runtime.tools.research import LIBRARY, MAX_QUERY_CHARACTERS, SEARCHES
from terret.agent_runtime.turn import Turn
from terret.foundation.errors import Kind, TerretError
from terret.v1 import events_pb2 as pb
from terret.v1.grounding_parts_pb2 import GATE_ACTION_ABSTAINED
from terret.v1.reports_pb2 import KeepReportRequest, KeepReportResponse


async def may_ask_model(turn: Turn) -> bool:
    """A model without native tool calls does not think of searching, so that is done for it first."""
    return not turn.view.run.started.research or turn.view.epoch.native_tools or await _has_evidence(turn)


async def conclude(turn: Turn) -> bool:
    """Says whether the run may end with its last reply. If not, the log now says what comes next."""
    run = turn.view.run
    if (checked := run.gate.settled) and checked.action == GATE_ACTION_ABSTAINED and checked.grounding.declined:
        # A search gives the nearest texts that there are, so it is the model that finds them to hold no answer.
        down = wording.still_down(run.searches)
        outcome = pb.RESEARCH_OUTCOME_SOURCE_UNAVAILABLE if down else pb.RESEARCH_OUTCOME_NOTHING_FOUND
        await turn.writer.append(pb.Event(research_ended=pb.ResearchEnded(outcome=outcome)))
    if passed := await _has_evidence(turn) and await gate.passes(turn):
        await _keep_report(turn)
    return passed


async def _has_evidence(turn: Turn) -> bool:
    """False where searches have been set going first. Raises where none is left, since there can be no answer then."""
    view, run = turn.view, turn.view.run
    if view.sources and (view.epoch.native_tools or run.tools_tried):
        return True
    offered = [tool.name for tool in view.epoch.tools if tool.name in SEARCHES]
    usable = [name for name in offered if name == LIBRARY or not turn.lease.local_only]
    if untried := [name for name in usable if name not in run.tools_tried]:
        # What was piped in with the question is not sent out with it.
        query = orjson.dumps({"query": " ".join(run.started.prompt.split())[:MAX_QUERY_CHARACTERS]}).decode()
        calls = [pb.ToolCalled(call_id=f"c{secrets.token_hex(4)}", name=name, arguments=query) for name in untried]
        await turn.writer.append(*(pb.Event(tool_called=call) for call in calls))
        return False
    raise await _no_answer(turn, [name for name in usable if all(search.tool != name for search in run.searches)])


async def _no_answer(turn: Turn, refused: list[str]) -> TerretError:
    statuses = [status for search in turn.view.run.searches for status in search.statuses]
    asked = ", ".join(wording.answered(statuses))
    if down := wording.unavailable(statuses):
        outcome = pb.RESEARCH_OUTCOME_SOURCE_UNAVAILABLE
        text = f"No answer: source unavailable. {wording.problems(down)}"
        text += f" The others ({asked}) had no match." * bool(asked)
    else:
        outcome = pb.RESEARCH_OUTCOME_NOTHING_FOUND
        text = f"No answer: nothing found in {asked}." if asked else "No answer: nothing found."
    if refused:
        text += f" These were not allowed to run: {', '.join(refused)}."
    if turn.lease.local_only:
        text += " The session is local-only, so it has the library alone."
    await turn.writer.append(pb.Event(research_ended=pb.ResearchEnded(outcome=outcome)))
    return TerretError(Kind.NOT_FOUND, text)


async def _keep_report(turn: Turn) -> None:
    """For the reply that the gate has passed. It is safe to repeat."""
    view, run, lease = turn.view, turn.view.run, turn.lease
    checked = run.gate.last
    assert checked
    if run.reported == checked.message_id:
        return
    cited = {citation.number for claim in checked.grounding.claims for citation in claim.citations}
    request = KeepReportRequest(
        run_id=lease.run_id,
        session_id=lease.session_id,
        local_only=lease.local_only,
        question=run.started.prompt,
        answer=run.gate.answer,
        grounding=checked.grounding,
        sources=[view.sources[number] for number in cited if number in view.sources],
        searches=run.searches,
    )
    kept = await turn.call(request, KeepReportResponse)
    ended = pb.ResearchEnded(
        outcome=pb.RESEARCH_OUTCOME_REPORTED, report_id=kept.report_id, message_id=checked.message_id
    )
    await turn.writer.append(pb.Event(research_ended=ended))
