"""A run that tries a runner-up out."""

from tests.e2e.routed.support import notices
from tests.support.provider import Reply, call


async def test_a_run_that_uses_up_the_exploration_budget_goes_on_with_the_usual_model(
    add_user, site, workspace, database
):
    user = await add_user("admin")
    site.change("spare", strength=0.94)
    site.set(routing={"preference": "balanced", "exploration_daily_usd": 1.0})
    site.home.script("Long ago.")
    await user.post("/v1/chat/completions", model=site.model("home"), messages=[{"role": "user", "content": "Hello."}])
    # Asking for the usage writes the call, whose copies are the history that exploring waits for.
    await user.get("/v1/usage")
    await database.execute(
        """INSERT INTO router.calls SELECT (jsonb_populate_record(c, jsonb_build_object(
               'id', c.id || n, 'started_at', now() - interval '2 hours'))).*
           FROM router.calls c, generate_series(1, 60) AS n WHERE model = $1""",
        site.model("home"),
    )
    site.top.always("From the top.")
    site.spare.script(Reply(calls=[call("list_files")], usage=(100, 98_000)))

    # One run in twenty explores.
    for _ in range(400):
        events = await user.run(workspace, "Fix the failing test")
        if site.spare.requests:
            break

    assert (site.route(events), events.answer) == (["spare", "top"], "From the top.")
    assert [event["choice"]["exploring"] for event in events.of("route_chosen")] == [True, False]
    assert "is used up" in notices(events) and not events.of("run_paused")
