"""`terret atlas observations`, `note` and `notes`."""

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_fields, print_json, print_list, remark
from terret.v1 import atlas_observations_pb2 as pb
from terret.v1.atlas_traits_pb2 import AtlasNote
from terret.v1.call_facts_pb2 import AtlasObservation

_FAULTS = {
    "refusal": "refused",
    "malformed_call": "malformed call",
    "json_violation": "broken JSON",
    "truncation": "cut off",
}


async def list_observations(model: str, run_id: str, limit: int, cursor: str, as_json: bool) -> None:
    request = pb.ListAtlasObservationsRequest(model=model, run_id=run_id, limit=limit, cursor=cursor)
    async with connect() as client:
        page = await client.call(request, pb.ListAtlasObservationsResponse)
    rows = [
        [
            *(each.observation_id, local_time(each.time), each.subject.model, each.category),
            *(f"{each.latency:.2f} s" if each.HasField("latency") else "", _result(each)),
        ]
        for each in page.observations
    ]
    header = ["OBSERVATION", "TIME", "MODEL", "CATEGORY", "FIRST TOKEN", "RESULT"]
    print_list(page.observations, header, rows, "No such call of yours has been observed.", page.next_cursor, as_json)


def _result(seen: AtlasObservation) -> str:
    if seen.HasField("grounded"):
        words = ["grounded" if seen.grounded else "not grounded"]
    else:
        words = [word for field, word in _FAULTS.items() if getattr(seen, field)] or [seen.outcome.replace("_", " ")]
        if seen.outcome != "ok" and not (seen.error or seen.quota or seen.malformed_call):
            words.append("not counted")
    return ", ".join(words + ["local-only"] * seen.local_only)


async def add_note(model: str, text: str, evidence: list[str], trait: str, contradicts: bool, as_json: bool) -> None:
    request = pb.AddAtlasNoteRequest(model=model, text=text, evidence=evidence, trait=trait, contradicts=contradicts)
    async with connect() as client:
        note = await client.call(request, AtlasNote)
    if as_json:
        print_json(note)
    else:
        print_note(note)


async def list_notes(model: str, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.ListAtlasNotesRequest(model=model, limit=limit, cursor=cursor)
        page = await client.call(request, pb.ListAtlasNotesResponse)
    rows = [
        [each.note_id, local_time(each.time), each.author, each.model, each.trait, each.text] for each in page.notes
    ]
    header = ["NOTE", "TIME", "BY", "MODEL", "TRAIT", "TEXT"]
    print_list(page.notes, header, rows, "There are no notes.", page.next_cursor, as_json)


async def delete_note(note_id: str) -> None:
    async with connect() as client:
        await client.call(pb.DeleteAtlasNoteRequest(note_id=note_id), pb.DeleteAtlasNoteResponse)
    remark("The note is deleted.")


def print_note(note: AtlasNote) -> None:
    disputes = ", who disputes the measurements" if note.contradicts else ""
    print_fields(
        {
            "Note": f"{note.note_id}, {local_time(note.time)}, by {note.author}{disputes}",
            "Says": note.text.splitlines(),
            "Evidence": note.evidence,
        }
    )
