"""`terret skills candidates`, `candidate` and `develop`."""

import asyncio

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_fields, print_json, print_list, print_table, remark
from terret.cli.text import count, dollars, one_line, shorten, visible
from terret.foundation.codec import enum_name
from terret.foundation.trial_report import render
from terret.v1 import candidates_pb2 as pb

_POLL_SECONDS = 0.3
_RUNS_SHOWN = 10
_NONE = "There are no candidates. One appears when a procedure has recurred in three or more sessions."
_NEXT = {
    pb.CANDIDATE_STATE_FOUND: "To have it drafted and tried now: terret skills develop {}",
    pb.CANDIDATE_STATE_DRAFTED: "To have it tried now: terret skills develop {}",
    pb.CANDIDATE_STATE_WAITING: "To decide: terret skills promote {0}, or terret skills reject {0}",
}


def _state(candidate: pb.SkillCandidate) -> str:
    if candidate.working:
        return "drafting" if candidate.state == pb.CANDIDATE_STATE_FOUND else "on trial"
    return enum_name(pb.CandidateState, candidate.state).replace("_", " ")


def _steps(candidate: pb.SkillCandidate) -> list[str]:
    return [step.removeprefix("shell ") for step in candidate.steps]


async def list_candidates(everything: bool, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.ListCandidatesRequest(all=everything, limit=limit, cursor=cursor)
        page = await client.call(request, pb.ListCandidatesResponse)
    rows = [
        [
            each.candidate_id,
            _state(each) + ", local-only" * each.local_only,
            str(each.supporting_runs),
            each.name or shorten(" > ".join(_steps(each)), 70),
        ]
        for each in page.candidates
    ]
    print_list(page.candidates, ["CANDIDATE", "STATE", "RUNS", "PROCEDURE"], rows, _NONE, page.next_cursor, as_json)


async def show_candidate(candidate: str, as_json: bool) -> None:
    async with connect() as client:
        _show(await client.call(pb.GetCandidateRequest(candidate_id=candidate), pb.SkillCandidate), as_json)


async def develop(name: str, budget: float | None, model: str, redraft: bool, as_json: bool) -> int:
    """Fails where the work stopped short of a verdict."""
    async with connect() as client:
        request = pb.DevelopCandidateRequest(candidate_id=name, budget_usd=budget, model=model, redraft=redraft)
        candidate, said = await client.call(request, pb.SkillCandidate), ""
        while candidate.working:
            if said != (said := _state(candidate)):
                remark(f"{said.capitalize()}. It goes on if you leave with Ctrl-C.")
            await asyncio.sleep(_POLL_SECONDS)
            candidate = await client.call(
                pb.GetCandidateRequest(candidate_id=candidate.candidate_id), pb.SkillCandidate
            )
    _show(candidate, as_json)
    return int(candidate.state in (pb.CANDIDATE_STATE_FOUND, pb.CANDIDATE_STATE_DRAFTED))


def _show(candidate: pb.SkillCandidate, as_json: bool) -> None:
    if as_json:
        print_json(candidate)
        return
    evidence = f"{count(candidate.supporting_runs, 'successful run')} in {count(candidate.sessions, 'session')}"
    spent = f"{dollars(candidate.draft_usd)} on drafts, {dollars(candidate.trial_usd)} on trials"
    print_fields(
        {
            "Candidate": candidate.candidate_id,
            "Name": candidate.name,
            "State": _state(candidate) + ", local-only" * candidate.local_only,
            "Skill": candidate.skill_id,
            "Steps": [f"{number}. {step}" for number, step in enumerate(_steps(candidate), 1)],
            "Evidence": evidence + f", and {candidate.failed_runs} without success" * bool(candidate.failed_runs),
            "Spent": spent if candidate.draft_usd or candidate.trial_usd else "",
            "Note": candidate.note if candidate.note != candidate.trial.summary else "",
        }
    )
    if candidate.evidence:
        print()
        rows = [
            [
                run.run_id,
                local_time(run.finished_at),
                "yes" if run.succeeded else "no",
                shorten(one_line(run.prompt), 50),
            ]
            for run in candidate.evidence[:_RUNS_SHOWN]
        ]
        print_table(["RUN", "FINISHED", "SUCCESS", "REQUEST"], rows)
        if (more := len(candidate.evidence) - _RUNS_SHOWN) > 0:
            print(f"And {more} more, which --json lists.")
    if candidate.draft:
        print(f"\n{visible(candidate.draft).rstrip()}")
    if candidate.HasField("trial"):
        print(f"\nTrial\n{visible(render(candidate.trial))}")
    if candidate.state in _NEXT and not candidate.working:
        remark("\n" + _NEXT[candidate.state].format(candidate.candidate_id))
