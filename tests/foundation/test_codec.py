import pytest

from terret.foundation import codec
from terret.foundation.errors import TerretError
from terret.v1 import events_pb2 as pb
from terret.v1.common_pb2 import MODE_ACCEPT_EDITS
from terret.v1.runs_pb2 import ListRunsRequest, StartRunRequest


def test_an_event_is_flat_with_defaults_numbers_and_plain_enums():
    event = pb.Event(run_id="r", seq=2**60, run_finished=pb.RunFinished(status=pb.RUN_STATUS_COMPLETED, input_tokens=7))

    assert codec.encode(event) == {
        "type": "run_finished",
        "run_id": "r",
        "session_id": "",
        "seq": 2**60,
        "status": "completed",
        "input_tokens": 7,
        "output_tokens": 0,
        "cost_usd": 0.0,
        "error": "",
        "estimated": False,
        "unpriced": False,
        "changed_files": [],
        "unanswered": False,
    }


@pytest.mark.parametrize("member", [*pb.Event.DESCRIPTOR.oneofs_by_name["body"].fields], ids=lambda field: field.name)
def test_each_kind_of_event_survives_flattening(member):
    event = pb.Event(run_id="r", seq=1, time={"seconds": 5}, **{member.name: {}})

    assert codec.decode(pb.Event, codec.encode(event)) == event
    assert not {"type", *codec.own_fields(pb.Event.DESCRIPTOR)} & set(member.message_type.fields_by_name)


def test_maps_lists_and_modes_are_read_back():
    result = pb.ToolFinished(seen_files={"a": "1"}, changed_files=["a"], todos=[pb.Todo(status=pb.TODO_STATUS_DONE)])

    assert codec.decode(pb.ToolFinished, codec.encode(result)) == result
    assert codec.decode(StartRunRequest, {"mode": "accept-edits", "model": None}) == StartRunRequest(
        mode=MODE_ACCEPT_EDITS
    )


def test_a_client_skips_what_a_newer_server_added():
    event = codec.decode(pb.Event, {"type": "tool_finished", "status": "novel", "extra": 1, "seq": 3}, strict=False)

    assert event == pb.Event(seq=3, tool_finished={})
    assert codec.decode(pb.Event, {"type": "novel", "seq": 4}, strict=False) == pb.Event(seq=4)


@pytest.mark.parametrize("limit", [True, 1.5, "1", 2**40, []])
def test_a_wrong_value_is_named(limit):
    with pytest.raises(TerretError, match=r"^limit "):
        codec.decode(ListRunsRequest, {"limit": limit})


@pytest.mark.parametrize("nanos", [0, 1, 1000, 120_000, 1_000_000, 100_000_000, 123_456_789, 999_999_000])
@pytest.mark.parametrize("seconds", [-1, 0, 1_798_632_000])
def test_a_time_is_written_as_protobuf_writes_it(seconds, nanos):
    event = pb.Event(time={"seconds": seconds, "nanos": nanos})
    assert codec.encode(event)["time"] == event.time.ToJsonString()
