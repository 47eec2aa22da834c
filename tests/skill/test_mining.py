"""The miner's rules, without a stack."""

from random import Random

import pytest

from terret.foundation.errors import TerretError
from terret.foundation.redaction import without_secrets
from terret.skill.library import document
from terret.skill.mining.corpus import REACH, Corpus, Trace
from terret.skill.mining.drafting import Brief
from terret.skill.mining.logs import Log
from terret.skill.mining.procedures import Procedure, mine
from terret.skill.mining.steps import Call, is_trivial, trace
from tests.benchmarks.mining import RECORDED, recorded
from tests.support.mining import DRAFT, STEPS
from tests.support.planting import PLANTED, among_noise, history, shuffled


def runs_of(steps, times, name="run", succeeded=True, sessions=100):
    return [Trace(f"{name}{n}", f"{name}{n % sessions}", succeeded, list(steps)) for n in range(times)]


@pytest.mark.parametrize("seed", range(6))
def test_three_planted_procedures_are_recovered_and_none_from_shuffled_runs(seed):
    random = Random(seed)
    traces = history(random)
    assert sorted(procedure.steps for procedure in mine(traces)) == sorted(PLANTED)
    assert mine(shuffled(random, traces)) == []
    assert mine(history(random, planted=[])) == []


def test_a_procedure_needs_success_in_three_sessions():
    assert [list(found.steps) for found in mine(runs_of(STEPS, 5))] == [STEPS]
    assert mine(runs_of(STEPS, 9, sessions=2)) == []
    assert mine(runs_of(STEPS, 9, succeeded=False) + runs_of(STEPS, 2, "good")) == []


def test_one_that_mostly_fails_where_other_work_succeeds_is_not_proposed():
    others = runs_of(["grep", "read_file *.py", "edit_file *.py"], 60, "other")
    assert mine(runs_of(STEPS, 5) + others)
    assert not mine(runs_of(STEPS, 5) + runs_of(STEPS, 15, "bad", succeeded=False) + others)


def test_a_long_procedure_comes_whole_and_once():
    steps = [f"tool{number}" for number in range(14)]
    random = Random(1)
    (found,) = mine([Trace(f"r{n}", f"s{n}", True, among_noise(random, steps, 4)) for n in range(6)])
    assert list(found.steps) == steps


def test_runs_that_skip_a_look_still_count():
    (found,) = mine(runs_of(["list_files", *STEPS], 4) + runs_of(STEPS, 1, "brief"))
    assert len(found.runs) == 5


def test_a_match_has_a_limited_gap_and_never_spans_runs():
    near, far = (["a", *"x" * gap, "b"] for gap in (REACH - 1, REACH))
    corpus = Corpus([Trace(str(n), "", True, steps) for n, steps in enumerate([near, far, ["a"], ["b"], [], near])])
    assert [run.run_id for run in corpus.having(corpus.matches(["a", "b"]))] == ["0", "5"]
    assert corpus.count(corpus.matches(["a", "b"])) == 2


def test_near_duplicates_are_alike_and_neighbours_are_not():
    def alike(one, other):
        return Procedure(tuple(one), runs_of(one, 3)).is_like(Procedure(tuple(other), runs_of(other, 3, "other")))

    assert alike(STEPS, [*STEPS, "shell csvstat"])
    assert alike(STEPS, STEPS[::-1])
    routine = ["read_file *.py", "edit_file *.py", "shell pytest"]
    assert not alike([*routine, "shell docker build"], [*routine, "shell alembic upgrade"])
    assert not alike(["find_user", "find_order", "cancel"], ["find_user", "find_order", "refund"])


@pytest.mark.parametrize(
    "steps",
    [
        "read_file *.py, edit_file *.py",
        "read_file *.csv, edit_file *.csv, read_file *.csv",
        "grep, read_file *.ts, edit_file *.ts, shell npm run test, shell git commit",
        "read_file *.py, edit_file *.py, edit_file *.md, shell pytest, shell ruff, git_diff",
        "shell cat, write_file *.py, shell python *.py",
        "read_file *.rs, edit_file *.rs, shell cargo build, shell cargo test",
    ],
)
def test_everyday_work_is_no_procedure(steps):
    assert is_trivial(steps.split(", "))
    assert mine(runs_of(steps.split(", "), 20)) == []


@pytest.mark.parametrize(
    ("command", "steps"),
    [
        ("git -C app tag -a v1.2 -m 'one; two'", ["git tag"]),
        ("cd web && CI=1 npm run build:docs 2>&1 | tail -5", ["npm run build:docs"]),
        ("cat a.csv | sort | uniq > b.csv; wc -l b.csv", ["sort", "wc"]),
        ("timeout 60 uv run python3 -m pytest -q tests/", ["pytest"]),
        ("python3 - <<'EOF'\r\nimport os; rm()\r\nEOF\r\nmake docs", ["python", "make docs"]),
        ("# it's a comment\npython scripts/release.py 1.4", ["python release.py"]),
        ("python manage.py migrate", ["manage.py migrate"]),
        ("for f in *.png; do optipng $f; done", ["optipng"]),
        ("acmectl deploy prod && acmectl swordfish", ["acmectl deploy", "acmectl"]),
        ("docker compose -f dev.yml up -d", ["docker compose up"]),
        ("ls; echo 'never closed", ["ls"]),
        ("", []),
    ],
)
def test_a_command_is_known_by_its_program_and_subcommand(command, steps):
    assert trace([Call("shell", {"command": command})]) == [f"shell {step}" for step in steps]


def test_files_go_by_kind_and_other_tools_by_name():
    calls = [
        Call("read_file", {"path": "in/A.CSV"}),
        Call("read_file", {"path": "b.csv"}),
        Call("todo", {}),
        Call("write_file", {"path": "tidy_up.py"}),
        Call("shell", {"command": "python tidy_up.py"}),
        Call("crm.find customer", {"path": 7}),
        Call("edit_file", {"path": 7}),
    ]
    assert trace(calls) == [
        "read_file *.csv",
        "write_file *.py",
        "shell python *.py",
        "crm.find_customer",
        "edit_file *",
    ]


@pytest.mark.skipif(not RECORDED.exists(), reason="needs the recorded runs")
def test_recorded_runs_give_a_short_list_and_shuffled_ones_none():
    assert 2 <= len(mine(recorded())) <= 8
    assert mine(shuffled(Random(0), recorded())) == []


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("export DB_PASSWORD={}", "swordfish"),
        ('{{"apiKey": "{}"}}', "open sesame"),
        ("curl -H 'Authorization: Bearer {}' x", "abc123def"),
        ("psql postgres://app:{}@db/app", "p@ss"),
        ("deploy --token {} now", "t0ps3cret"),
        ("curl -u admin:{} x", "letmein"),
        ("mysql -u root -p{} shop", "letmein"),
        ("the password is {} for now", "hunter2"),
        ("use {} here", "sk-" + "a1b2c3d4e5f6g7h8"),
        ("use {} here", "AKIA" + "ABCDEFGHIJKLMNOP"),
        ("use {} here", "q8Zr2LmX0vB7nKp4TtY1wQe9"),
        ("key:\n{}", "-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_secrets_are_hidden(text, secret):
    assert without_secrets(text.format(secret)) == text.format("<secret>")


@pytest.mark.parametrize(
    "text",
    [
        'curl -H "Authorization: Bearer $TOKEN" https://example.com:8080/a',
        "export API_KEY=<your key>; mkdir -p out",
        "The token is read from the environment. Use bearer authentication.",
        "token = os.environ['TOKEN']",
        "pytest tests/skill/test_a_rather_long_module_name.py",
    ],
)
def test_what_only_speaks_of_secrets_stays(text):
    assert without_secrets(text) == text


def brief():
    logs = []
    for customer, person, day in ("acme", "Ingrid", "2031-04-09"), ("globex", "Tomasz", "2031-05-17"):
        log = Log()
        log.prompt = f"Export {customer} for {person} ({person.lower()}@example.com) as of {day}."
        log.calls = [
            Call("shell", {"command": f"exporter dump --for {customer} --token zebra-77 -o out/{customer}.csv"}),
            Call("shell", {"command": "cat diary.txt"}),
            Call("write_file", {"path": ".env", "content": "MAGIC=xyzzy"}),
            Call("crm.upload", {"password": "tango", "script": "/home/ingrid/bin/send.sh zebra-77"}),
        ]
        logs.append(log)
    return Brief(["shell exporter dump", "write_file *", "crm.upload"], logs)


def test_the_model_sees_what_the_runs_share_and_nothing_of_one_alone():
    shown = brief().request("").messages[0].text
    for hidden in "acme", "globex", "ngrid", "Tomasz", "2031", "zebra", "xyzzy", "tango", "diary":
        assert hidden not in shown
    assert "exporter dump --for <value> --token <secret> -o <file>.csv" in shown
    assert "~/bin/send.sh" in shown


def test_a_draft_is_scrubbed_too_and_cannot_choose_its_tools():
    head = "name: Export It\ndescription: Ship notes: zebra-77\nallowed-tools: Bash"
    draft = brief().read(f"---\n{head}\n---\nSee out/acme.csv of 2031-04-09.")
    assert draft == document.Document("export-it", "Ship notes: <secret>", "See <file>.csv of <value>.")
    assert not document.parse(document.write(draft).encode()).warnings


@pytest.mark.parametrize("form", ["Here it is:\n\n```markdown\n{}```\nEnjoy!", "\ufeff{}", "Sure.\n{}"])
def test_a_draft_is_read_however_the_model_wraps_it(form):
    assert brief().read(form.format(DRAFT).replace("\n", "\r\n")) == brief().read(DRAFT)


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        ("I cannot help.", "no front matter"),
        ("---\nname: a\ndescription: b\n---\n", "no instructions"),
        ("---\nname: a\n---\nDo it.", "description"),
        ("---\ndescription: b\n---\nDo it.", "name"),
    ],
)
def test_a_bad_draft_is_refused_with_the_reason(reply, fault):
    with pytest.raises(TerretError, match=fault):
        brief().read(reply)
