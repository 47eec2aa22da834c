"""The router's controls in `terret chat` and `terret run`."""

import json
import re

import pytest
from PIL import Image

from tests.cli.terminal import Terminal


def test_the_chat_steers_explains_and_rates_the_router(stack, provider, workspace):
    provider.script("First.", "Second.")
    with Terminal(stack, workspace, "chat", "--model", "big", "hi") as terminal:
        terminal.idle("First.")
        terminal.say("/rate bad")
        terminal.see("Rated bad: far/big")
        terminal.say("/prefer best")
        terminal.say("/local")
        terminal.say("go on")
        terminal.idle("Second.")
        terminal.say("/why")
        terminal.see("prefer best")
        assert "far/big" in terminal.text.rpartition("prefer best")[2]
        assert "local only" in terminal.screen

    second, first = json.loads(stack.terret("runs", "list", "--limit", "2", "--json").stdout)
    assert (first["rating"], second["local_only"], second["model"][:4]) == ("bad", True, "lab/")


@pytest.mark.slow
def test_run_sends_an_image_and_keeps_to_its_budget(stack, provider, workspace):
    Image.new("RGB", (40, 30), "red").save(workspace.parent / "shot.png")
    provider.script("Red.")

    seen = stack.terret("run", "--image", "../shot.png", "Which colour?", cwd=workspace)
    shown = stack.terret("runs", "show", json.loads(stack.terret("runs", "list", "--json").stdout)[0]["run_id"]).stdout
    stack.terret("runs", "image", re.search(r"Images +(\S+) shot.png", shown)[1], workspace / "saved.png")
    missing = stack.terret("run", "--image", "none.png", "Which colour?", cwd=workspace, check=False)
    poor = stack.terret("run", "--budget", "0.000001", "Hello", cwd=workspace, check=False)

    (request,) = provider.requests
    assert seen.stdout == "Red.\n"
    assert "data:image/png;base64," in json.dumps(request["messages"])
    assert Image.open(workspace / "saved.png").size == (40, 30)
    assert "none.png cannot be read" in missing.stderr
    assert (poor.returncode, "budget" in poor.stderr) == (1, True)
