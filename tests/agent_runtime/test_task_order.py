"""Which tasks start, and which files they share."""

from dataclasses import replace

from terret.agent_runtime.tasks.files import named_in
from terret.agent_runtime.tasks.order import Entry, Slot, choose, order
from terret.foundation.settings.runs import Tasks


def task(name, owner="ann", **fields):
    return Entry(name, owner, owner, **fields)


def starting(*entries, served=None, **limits):
    return [entry.id for entry in order(entries, served or {}, Tasks(**limits)).start]


def test_waiting_is_worth_a_priority_in_the_end():
    low = task("low", priority=1, created=0)
    assert starting(low, task("urgent", priority=4, created=299), concurrency=1, aging_seconds=100) == ["urgent"]
    assert starting(low, task("urgent", priority=4, created=301), concurrency=1, aging_seconds=100) == ["low"]


def test_users_take_turns_whatever_their_priorities():
    many, one = [task(f"a{number}", priority=4) for number in range(9)], task("b", "bo", priority=1, created=9)
    assert starting(*many, one, server_concurrency=3) == ["a0", "b", "a1"]
    assert starting(*many, one, served={"ann": 5, "bo": 4}, server_concurrency=1) == ["b"]


def test_tasks_that_wait_for_a_person_hold_up_only_their_own_user():
    held, others = task("held", status="running"), (task("a"), task("b", "bo"))
    assert starting(held, *others, concurrency=1, server_concurrency=1) == []
    assert starting(replace(held, needs_person=True), *others, concurrency=1, server_concurrency=2) == ["b"]


def test_a_task_that_waits_for_one_file_keeps_its_place_for_the_others():
    running, wide = task("running", status="running", files=["src/a.py"]), task("wide", files=["src", "b"])
    later = task("later", files=["b"], created=1), task("apart", files=["src2/a.py"], created=2)
    assert starting(running, wide, *later) == ["apart"]
    assert starting(wide, *later) == ["wide", "apart"]


def test_a_familiar_agent_comes_first_unless_it_mostly_fails():
    good = Slot("good", succeeded=9)
    assert choose([Slot("new"), good], "").agent == "good"
    assert choose([good, Slot("knows", 1, 1, familiar=True)], "").agent == "knows"
    assert choose([good, Slot("knows", 0, 3, familiar=True)], "").agent == "good"
    assert choose([good, Slot("new")], left_by="good").agent == "new"


def test_a_prompt_names_files_but_not_folders_or_other_words(tmp_path):
    (tmp_path / "src").mkdir()
    for name in "src/cart.py", "Makefile":
        (tmp_path / name).touch()
    prompt = "In src/, e.g. @src/cart.py and/or the Makefile, use Node.js. Add `src/new.py`. See /etc/passwd."
    assert named_in(prompt, str(tmp_path.resolve())) == ["Makefile", "src/cart.py", "src/new.py"]
