"""A change to config.toml leaves the rest of it alone."""

import os

import pytest

from terret.foundation.errors import TerretError
from terret.foundation.settings import load_settings
from terret.gateway import settings_file

BEFORE = """# Café settings
[budget]
daily_usd = 20.0   # agreed in May
provider_daily_usd = { far = 10.0, near = 1.0 }
run_usd = 1.0 # for now

[privacy]
local_only = true # until June
patterns = [
    'a\\d',  # first
    "b",
    "c",  # third
]
"""
AFTER = """# Café settings
[budget]
daily_usd = 5   # agreed in May
provider_daily_usd = { far = 2.5, near = 1.0 }
# for now

[privacy]
# until June
patterns = [
    'a\\d',  # first
    "c",  # third
    "d",
]

[routing]
preference = "best"
"""
CHANGES = {
    "budget.daily_usd": 5,
    "budget.run_usd": None,
    "budget.provider_daily_usd": {"far": 2.5, "near": 1},
    "privacy.local_only": None,
    "privacy.patterns": ["a\\d", "c", "d"],
    "routing.preference": "best",
}


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(tmp_path))
    return tmp_path / "config.toml"


@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_comments_line_endings_a_link_and_the_mode_stay(config, start, ending):
    config.symlink_to(real := config.with_name("real.toml"))
    real.write_bytes((start + BEFORE.replace("\n", ending)).encode())
    real.chmod(0o640)

    changed, _ = settings_file.change(CHANGES | {"skills.mining": None}, "")

    assert changed == sorted(CHANGES)
    assert real.read_bytes().decode() == start + AFTER.replace("\n", ending)
    assert (config.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert len(list(config.parent.iterdir())) == 2


@pytest.mark.parametrize(
    "layout",
    [
        None,
        "budget.run_usd = 1.0",
        "budget.run_usd = 1.0 # why\nbudget.user_daily_usd = 3.0\n[routing]\n",
        "budget = { run_usd = 1.0 }\n",
        "[budget.provider_daily_usd]\nold = 1.0\n",
        "[budget]\nrun_usd = 1.0\r\n[privacy]\n[budget.provider_daily_usd]\nold = 1.0 # why\n",
        "[budget]\nprovider_daily_usd.old = 1.0\n",
    ],
)
def test_any_layout_can_be_changed_and_changed_back(config, layout):
    if layout:
        config.write_bytes(layout.encode())
    values = {"run_usd": None, "daily_usd": 2, "provider_daily_usd": {"a.b": 1}}

    settings_file.change({f"budget.{name}": value for name, value in values.items()}, "")
    assert load_settings().budget.model_dump().items() >= values.items()
    settings_file.change({f"budget.{name}": None for name in values}, "")
    assert not load_settings().budget.model_fields_set & set(values)
    assert config.stat().st_size


def test_an_editor_that_saves_during_the_write_wins(config, monkeypatch):
    config.write_text(BEFORE)
    monkeypatch.setattr(os, "fsync", lambda _: config.write_text("# mine\n"))

    with pytest.raises(TerretError, match="edited meanwhile"):
        settings_file.change(CHANGES, "")
    assert [file.read_text() for file in config.parent.iterdir()] == ["# mine\n"]
