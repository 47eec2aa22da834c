import pytest
from hypothesis import given
from hypothesis import strategies as st

from terret.foundation.errors import TerretError
from terret.gateway import sizes
from terret.v1.runs_pb2 import StartRunRequest
from terret.v1.tasks_pb2 import SubmitTasksRequest


def test_values_are_counted_inside_an_encoded_message_but_not_inside_its_text(monkeypatch):
    monkeypatch.setattr(sizes, "MAX_VALUES", 100)
    within = SubmitTasksRequest(tasks=[{"images": [{}] * 98, "prompt": "\n\0" * 500}])
    sizes.check_encoded_values(within.SerializeToString(), within.DESCRIPTOR)
    within.tasks[0].images.add()
    with pytest.raises(TerretError, match="100 values"):
        sizes.check_encoded_values(within.SerializeToString(), within.DESCRIPTOR)


@given(st.binary(min_size=1, max_size=40))
def test_malformed_bytes_are_left_to_the_parser(data):
    long_enough = StartRunRequest(prompt="a" * sizes.MAX_VALUES).SerializeToString()
    assert sizes.check_encoded_values(long_enough + data, StartRunRequest.DESCRIPTOR) is None
