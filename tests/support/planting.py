"""Made-up runs, with procedures planted among the steps of everyday work."""

from itertools import groupby

from terret.skill.mining.corpus import Trace

PLANTED = [
    ("read_file *.csv", "write_file *.py", "shell python *.py", "shell csvstat"),
    ("edit_file *.toml", "edit_file *.md", "shell uv lock", "shell git tag", "shell twine upload"),
    ("tickets.find", "shell alembic revision", "edit_file *.py", "shell alembic upgrade"),
]
ROUTINE = ["read_file *.py", "grep", "edit_file *.py", "shell pytest"]
# The planted steps are also noise, so that only their order gives a procedure away.
NOISE = [
    *3 * [*ROUTINE, "glob", "list_files", "git_diff", "shell ls"],
    *(step for steps in PLANTED for step in steps),
    *(f"shell {name}" for name in ("curl", "jq", "docker build", "tar", "make docs", "psql", "git rebase", "sed")),
]


def among_noise(random, steps, noise):
    steps = list(steps)
    for _ in range(noise):
        steps.insert(random.randint(0, len(steps)), random.choice(NOISE))
    return [step for step, _ in groupby(steps)]


def history(random, runs=150, each=12, planted=PLANTED, noise=(3, 12)):
    """Runs with no procedure read, edit and test. One planted run in ten skips a step, and one run in seven fails."""
    plans = [steps for steps in planted for _ in range(each)]
    plans += [ROUTINE] * (runs - len(plans))
    random.shuffle(plans)
    traces = []
    for number, plan in enumerate(plans):
        steps = list(plan)
        if random.random() < 0.1:
            del steps[random.randrange(len(steps))]
        steps = among_noise(random, steps, random.randint(*noise))
        traces.append(Trace(f"run{number}", f"session{number // 2}", random.random() > 1 / 7, steps))
    return traces


def shuffled(random, traces):
    """Each run keeps its steps, in another order."""
    return [Trace(t.run_id, t.session_id, t.succeeded, random.sample(t.steps, len(t.steps))) for t in traces]
