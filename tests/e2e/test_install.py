"""Terret, installed outside the checkout, does its first task on a real model and serves its dashboard."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from terret.launcher.local import TOY_MODEL
from tests.launcher.support import toy_model

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
# The model is tiny, and gets about one in two wrong.
ATTEMPTS = 8

pytestmark = pytest.mark.real_model


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a commit of the work tree would hold, and so no generated code."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    copy = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for step in ["init"], ["add", "."], ["commit", "--no-verify", "-m", "Snapshot"]:
        run(*git, *step, cwd=copy)
    return copy


@pytest.fixture(params=["wheel", pytest.param("git", marks=pytest.mark.slow)])
def terret(request, repository, tmp_path):
    """The command, in a venv that has only what the package itself asks for."""
    toy_model()
    target = f"git+{repository.as_uri()}"
    if request.param == "wheel":
        # This builds an sdist, and the wheel from that.
        run(UV, "build", "--python", sys.executable, "--out-dir", tmp_path / "dist", repository)
        (target,) = (tmp_path / "dist").glob("*.whl")
    run(UV, "venv", "--python", sys.executable, tmp_path / "venv", cwd=tmp_path)
    lock = ROOT / "requirements.lock"
    run(UV, "pip", "install", "--python", tmp_path / "venv", "--constraints", lock, target, cwd=tmp_path)
    return tmp_path / "venv" / "bin" / "terret"


def first_task(terret, workspace, env):
    """`terret run` starts the stack itself. A confused model may ask for an approval, which ends the attempt."""
    command = terret, "run", "--json", "Read notes.txt and tell me the code word."
    events = []
    with subprocess.Popen(command, cwd=workspace, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        for line in process.stdout:
            events.append(json.loads(line))
            if events[-1]["type"] == "approval_requested":
                process.terminate()
    assert events
    return events


def assert_serves_the_dashboard(url):
    """The page, and every script, style and font that it leads to."""
    fetch = build_opener(ProxyHandler({})).open
    wanted, seen = {"/"}, set()
    while path := next(iter(wanted - seen), None):
        seen.add(path)
        with fetch(url + path) as response:
            names = re.findall(r"assets/[\w.-]+\.(?:js|css|svg|woff2)", response.read().decode(errors="replace"))
        wanted |= {f"/{name}" for name in names}
    assert {Path(path).suffix for path in seen} >= {".js", ".css", ".woff2"}
    assert any("Palette" in path for path in seen)


@pytest.mark.timeout(600)
def test_an_installed_terret_reads_a_file_with_a_real_model(terret, workspace, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    (home / "config.toml").write_text(f'[gateway]\nport = 0\n[local]\nmodel = "{TOY_MODEL}"\n')
    ignored = "TERRET_URL", "TERRET_TOKEN", "PYTHONPATH", "VIRTUAL_ENV"
    env = {name: value for name, value in os.environ.items() if name not in ignored} | {"TERRET_HOME": str(home)}
    env["TERRET_RESEARCH_REACH"] = "internal"
    words = ["walnut", "lantern", "falcon", "meadow", "copper", "violin", "glacier", "pepper", "tunnel", "orchid"]
    try:
        for word in random.Random(0).sample(words, ATTEMPTS):
            (workspace / "notes.txt").write_text(f"The code word is {word}.\n")
            events = first_task(terret, workspace, env)
            tools = [event["name"] for event in events if event["type"] == "tool_called"]
            answers = [event["text"] for event in events if event["type"] == "message"]
            if events[-1].get("status") == "completed" and "read_file" in tools and word in answers[-1].lower():
                break
        else:
            pytest.fail(f"no attempt found the code word; the last called {tools} and said {answers}")
        status = json.loads(run(terret, "status", "--json", env=env))
        assert psutil.Process(status["services"][0]["pid"]).cmdline()[0] == str(terret.with_name("python"))
        assert_serves_the_dashboard(status["url"])
        assert json.loads(run(terret, "call", "GetIdentity", env=env))["user"] == "owner"
    finally:
        run(terret, "down", env=env)
