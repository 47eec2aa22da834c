"""Reads claims with their evidence and labels, from plain JSON Lines or from SciFact's layout."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from terret.cli.json_lines import read_object
from terret.cli.text_files import utf8_lines
from terret.foundation.errors import Kind, TerretError
from terret.v1 import grounding_parts_pb2 as pb

_MAX_LINE_BYTES = 16 << 20
_EXAMPLE = '{"claim": "The pump is quiet.", "evidence": "The pump is very loud.", "label": "contradicted"}'
_LABELS = {
    name: verdict
    for verdict, names in {
        pb.CLAIM_VERDICT_SUPPORTED: "supported support supports entailment",
        pb.CLAIM_VERDICT_CONTRADICTED: "contradicted contradict contradicts contradiction refutes",
        pb.CLAIM_VERDICT_NO_EVIDENCE: "no_evidence not_enough_info nei neutral",
    }.items()
    for name in names.split()
}


class Labelled(NamedTuple):
    claim: str
    evidence: str
    label: pb.ClaimVerdict


def read_claims(file: str, corpus: str = "") -> list[Labelled]:
    path, abstracts = Path(file).expanduser(), None
    claims = []
    for where, row in _rows(path):
        if isinstance(row.get("evidence"), dict) and abstracts is None:
            abstracts = _abstracts(Path(corpus).expanduser() if corpus else path.with_name("corpus.jsonl"))
        try:
            claims.append(_labelled(row, abstracts or {}))
        except ValueError as error:
            raise TerretError(Kind.INVALID, f"{where}: {error}") from None
    if not claims:
        raise TerretError(Kind.INVALID, f"There are no claims in {path.name}. Each line is like {_EXAMPLE}")
    return claims


def _labelled(row: dict[str, Any], abstracts: dict[str, str]) -> Labelled:
    claim, evidence, label = row.get("claim"), row.get("evidence"), row.get("label")
    if isinstance(evidence, dict):
        # The whole abstract for every label: the rationale alone would give the label away.
        try:
            document = str(next(iter(evidence or row["cited_doc_ids"])))
            label = evidence[document][0]["label"] if evidence else "no_evidence"
        except (LookupError, TypeError, StopIteration):
            raise ValueError("It has neither SciFact's labelled evidence nor its cited_doc_ids.") from None
        if (evidence := abstracts.get(document)) is None:
            raise ValueError(f"The corpus has no abstract {document[:40]}.")
    elif isinstance(evidence, list) and all(isinstance(part, str) for part in evidence):
        evidence = " ".join(evidence)
    if not (isinstance(claim, str) and claim.strip() and isinstance(evidence, str)):
        raise ValueError(f"It needs a claim and its evidence, like {_EXAMPLE}")
    if not (verdict := _LABELS.get(str(label).strip().lower().replace(" ", "_"))):
        raise ValueError("Its label must be supported, contradicted or no_evidence.")
    return Labelled(claim, evidence, verdict)


def _abstracts(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise TerretError(Kind.NOT_FOUND, f"SciFact's claims need its abstracts, and {path} is missing. Give --corpus.")
    abstracts = {}
    for where, row in _rows(path):
        try:
            abstracts[str(row["doc_id"])] = " ".join(" ".join([row["title"], *row["abstract"]]).split())
        except (KeyError, TypeError):
            raise TerretError(Kind.INVALID, f"{where}: It needs a doc_id, a title and an abstract.") from None
    return abstracts


def _rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for number, line in enumerate(utf8_lines(path, _MAX_LINE_BYTES + 1), 1):
        where = f"{path.name}, line {number}"
        if len(line) > _MAX_LINE_BYTES:
            raise TerretError(Kind.TOO_LARGE, f"{where}: It is over {_MAX_LINE_BYTES >> 20} MiB.")
        try:
            if text := line.decode("utf-8-sig").strip():
                yield where, read_object(text, _EXAMPLE)
        except ValueError as error:
            cause = "It is not UTF-8." if isinstance(error, UnicodeDecodeError) else error
            raise TerretError(Kind.INVALID, f"{where}: {cause}") from None
