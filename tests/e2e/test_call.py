"""`terret call` on the real stack."""

import json

from tests.cli.terminal import Terminal


async def test_a_session_is_followed_and_deleted_only_with_consent(stack, user, provider, workspace):
    provider.script("Done.")
    run = await user.start(workspace)
    stored = [event for event in await user.finish(run) if "seq" in event]
    followed = stack.terret("call", "watch-run", "-", input=json.dumps({"run_id": run["run_id"], "after_seq": 1}))
    assert [json.loads(line) for line in followed.stdout.splitlines()] == stored[1:]

    delete = "call", "DeleteSession", "--session-id", run["session_id"]
    refused = stack.terret(*delete, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "Add --yes" in refused.stderr
    with Terminal(stack, workspace, *delete) as terminal:
        terminal.question("Deletes a session")
        terminal.say("n")
        assert terminal.exit_status() == 1
        assert "Nothing was done." in terminal.text
    await user.get(f"/v1/sessions/{run['session_id']}")
    assert json.loads(stack.terret(*delete, "--yes").stdout) == {}
    await user.get(f"/v1/sessions/{run['session_id']}", 404)

    assert "Did you mean DeleteSession" in stack.terret("call", "DeleteSesion", check=False).stderr
