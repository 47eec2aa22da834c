"""`terret research novelty`."""

from terret.cli.connection import start_and_connect
from terret.cli.listing import local_time, print_fields, print_json, print_list
from terret.cli.papers import describe, summary
from terret.cli.text import count, one_line, shorten, well_formed
from terret.cli.text_files import read_text
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.v1 import novelty_pb2 as pb

_SHOWN = 5
_MEANINGS = {
    pb.NOVELTY_VERDICT_NOVEL: "these searches found nothing close",
    pb.NOVELTY_VERDICT_SIMILAR: "related work was found",
    pb.NOVELTY_VERDICT_KNOWN: "a close match was found",
    pb.NOVELTY_VERDICT_INCOMPLETE: "a closer work may have been missed",
}


async def assess(words: list[str], local_only: bool, as_json: bool) -> int:
    text = read_text("-", 1 << 20) if words == ["-"] else well_formed(" ".join(words))
    if not text.strip():
        raise TerretError(Kind.INVALID, "Give a claim, an earlier check's id, or - to read an abstract from the input.")
    async with await start_and_connect() as client:
        if is_id(text):
            assessment = await client.call(pb.GetAssessmentRequest(assessment_id=text), pb.NoveltyAssessment)
        else:
            assessment = await client.call(
                pb.AssessNoveltyRequest(text=text, local_only=local_only), pb.NoveltyAssessment
            )
    if as_json:
        print_json(assessment)
    else:
        _print(assessment)
    return int(assessment.verdict == pb.NOVELTY_VERDICT_INCOMPLETE)


async def list_all(cursor: str, as_json: bool) -> int:
    async with await start_and_connect() as client:
        listed = await client.call(pb.ListAssessmentsRequest(cursor=cursor), pb.ListAssessmentsResponse)
    rows = [
        [
            each.assessment_id,
            local_time(each.created_at),
            enum_name(pb.NoveltyVerdict, each.verdict),
            f"{each.score:.2f}",
            shorten(one_line(each.text), 60),
        ]
        for each in listed.assessments
    ]
    header = ["ID", "WHEN", "VERDICT", "OVERLAP", "CLAIM"]
    print_list(listed.assessments, header, rows, "You have no novelty checks.", listed.next_cursor, as_json)
    return 0


def _print(assessment: pb.NoveltyAssessment) -> None:
    terms = assessment.terms
    bands = f"similar from {terms.similar_from:g}, known from {terms.known_from:g}"
    print_fields(
        {
            "Claim": shorten(one_line(assessment.text), 200),
            "Verdict": f"{enum_name(pb.NoveltyVerdict, assessment.verdict)}: {_MEANINGS[assessment.verdict]}",
            "Overlap": f"{assessment.score:.2f} with the nearest of {count(assessment.compared, 'work')} ({bands})",
            "Gaps": assessment.gaps,
            "Sources": summary(assessment.statuses),
            "Queries": [f"{each.index}: {shorten(each.query, 100)}" for each in assessment.queries],
            "Id": assessment.assessment_id,
        }
    )
    for near in assessment.nearest[:_SHOWN]:
        scores = f"lexical {near.lexical:.2f}" + f", semantic {near.semantic:.2f}" * bool(assessment.embedder)
        lines = [*describe(near.work), f"{scores} · {', '.join(near.indexes)}"]
        print(f"\n{near.score:.2f}  {one_line(near.work.title or near.passage.source_id)}", *lines, sep="\n      ")
    if (more := len(assessment.nearest) - _SHOWN) > 0:
        print(f"\n--json has the next {more}, and the whole queries.")
