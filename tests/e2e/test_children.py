"""Child agents, through the gateway."""

import threading

from tests.support.provider import Raw, Reply, call
from tests.support.team import Cast, delegate


def child(event, place=0):
    return event["children"][place]


async def test_children_work_at_once_and_the_parent_hears_from_each(user, provider, workspace):
    both = threading.Event()

    def meet(step):
        def arrive(_body):
            if cast.requests["write"] and cast.requests["fail"]:
                both.set()
            return step

        return arrive

    cast = Cast(
        provider,
        lead=[delegate("write", "fail"), "All told."],
        write=[meet(Reply([both], [call("write_file", path="a.txt", content="A\n")])), "I wrote a.txt."],
        fail=[meet(Raw([b'{"error": {"message": "no such luck"}}'], 400, {}))],
    )
    run = await user.start(workspace, "lead, with a word for nobody else: xylophone", mode="accept-edits")
    events = await user.finish(run)

    (result,) = cast.results("lead")
    assert 'label="write" status="completed" cost="$' in result
    assert "Changed files: a.txt\nI wrote a.txt." in result
    assert 'label="fail" status="failed"' in result and "no such luck" in result
    assert (events.status, events.results) == ("completed", ["error"])
    assert "xylophone" not in str(cast.requests["write"])
    finished = events.one("run_finished")
    assert (finished["input_tokens"], finished["changed_files"]) == (400, ["a.txt"])

    where = {"workspace_id": run["workspace_id"]}
    assert [each["run_id"] for each in (await user.get("/v1/runs", **where))["runs"]] == [run["run_id"]]
    assert len((await user.get("/v1/sessions", **where))["sessions"]) == 1
    first = child(events.one("children_started"))
    await user.request("DELETE", f"/v1/sessions/{run['session_id']}")
    await user.get(f"/v1/runs/{first['run_id']}", expect=404)


async def test_cancelling_reaches_every_descendant_and_depth_is_bounded(user, provider, workspace):
    cast = Cast(
        provider,
        lead=[delegate("middle")],
        middle=[delegate("leaf")],
        leaf=[delegate("deeper"), call("ask_user", question="Which?")],
    )
    run = await user.start(workspace, "lead")
    asked = await user.until(run, "child_asked")
    assert (asked["label"], asked["question"]["text"]) == ("leaf", "Which?")
    assert "delegate" in cast.tools("middle") and "delegate" not in cast.tools("leaf")
    assert "There is no tool named 'delegate'" in cast.results("leaf")[0]

    await user.post(f"/v1/runs/{run['run_id']}/cancel")
    events = await user.finish(run)
    assert events.status == "cancelled" and events.one("child_answered")["ended"]
    assert events.one("run_finished")["input_tokens"] == 400
    assert (await user.get(f"/v1/runs/{asked['child_run_id']}"))["status"] == "cancelled"
