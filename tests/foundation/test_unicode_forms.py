"""Accents compare alike however they are spelled, and no text makes that slow."""

import sys
import unicodedata

import pytest

from terret.agent_runtime.hooks.calls import Seen
from terret.foundation import unicode_forms
from terret.foundation.documents import in_folders
from terret.foundation.patterns import matcher
from terret.foundation.unicode_forms import normalized
from terret.v1.approvals_pb2 import Intent
from terret.v1.hooks_pb2 import Hook

COMPOSED, DECOMPOSED = "Caf\xe9", "Cafe\u0301"


@pytest.mark.parametrize("form", ["NFC", "NFKC", "NFKD"])
def test_ordinary_text_gets_the_standard_form(form):
    text = f"{DECOMPOSED} Vie\u0302\u0323t \ufb01n \u1112\u1161\u11ab \uff76\uff9e {'—' * 70} {COMPOSED}"
    assert normalized(form, text) == unicodedata.normalize(form, text)


def test_no_long_run_of_accents_is_sorted_whole(monkeypatch):
    signs = (sign for sign in map(chr, range(sys.maxunicode)) if unicodedata.category(sign) not in ("Cn", "Co"))
    accents = "".join(sign * 40 for sign in signs if unicodedata.combining(unicodedata.normalize("NFKD", sign)[0]))
    parts = []
    monkeypatch.setattr(unicode_forms.unicodedata, "normalize", lambda _, part: parts.append(part) or part)
    assert normalized("NFKC", accents) == accents
    assert max(map(len, parts)) == 30


@pytest.mark.parametrize(("setting", "seen"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
def test_privacy_settings_hold_in_either_spelling(setting, seen):
    assert in_folders(f"/clients/{seen}/plan.md", [f"/clients/{setting}"])
    assert not in_folders("/clients/Cafe/plan.md", [f"/clients/{setting}"])
    assert matcher((f"{setting} plan",))(f"The {seen} plan")
    assert not matcher((f"{setting} plan",))("The Cafe plan")


@pytest.mark.parametrize(("folder", "runs"), [(DECOMPOSED, True), ("Cafe", False)])
def test_a_hook_guards_a_path_in_either_spelling(folder, runs):
    seen = Seen(("Write",), {}, Intent(paths=[f"{folder}/plan.md"]))
    assert seen.is_for(Hook(condition=f"Write({COMPOSED}/**)")) == runs
