import json

import pytest

from terret.cli.task_submitting import batch_of
from terret.foundation.errors import TerretError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_may_have_escapes_and_tabs(tmp_path, encoding):
    (file := tmp_path / "plan.json").write_text(json.dumps([{"prompt": "Ship 🚀"}], indent="\t"), encoding)
    assert [task.prompt for task in batch_of("", str(file), {}, False).tasks] == ["Ship 🚀"]


@pytest.mark.parametrize(
    ("name", "text"), [("a.yaml", "- prompt: One.\n  prompt: Two.\n"), ("a.json", '[{"prompt": "1", "prompt": "2"}]')]
)
def test_two_tasks_that_have_run_together_are_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(TerretError, match='"prompt" twice'):
        batch_of("", str(tmp_path / name), {}, False)
