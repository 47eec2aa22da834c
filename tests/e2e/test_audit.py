"""The audit log, and the exports of it and of spend."""

import asyncio
import csv
import io
import json
from datetime import UTC, datetime, timedelta

import asyncpg
import pytest

from terret.approval import audit as decisions
from terret.foundation.api import PUBLIC_RPCS
from terret.foundation.db import open_database
from terret.foundation.ids import new_id
from terret.foundation.wiring import POSTGRES_URL
from terret.gateway.audit import log
from terret.gateway.audit.requests import name_of
from terret.v1.options_pb2 import EFFECT_READS, ROLE_ADMIN
from tests.support.provider import call
from tests.support.skills import add_skills, skill

KEY = "sk-live-4f9a8b7c6d5e4f3a2b1c"


@pytest.fixture
async def admin(add_user):
    return await add_user("admin")


@pytest.fixture
async def pool(stack):
    async with open_database(stack.wiring()[POSTGRES_URL], "gateway") as pool:
        yield pool


async def entries(reader, **filters):
    """Oldest first."""
    return (await reader.get("/v1/audit", **filters))["entries"][::-1]


async def exported(reader, path, **filters):
    pieces = [await reader.get(path, **filters)]
    while cursor := pieces[-1]["next_cursor"]:
        pieces.append(await reader.get(path, **filters, cursor=cursor))
    return [piece["text"] for piece in pieces]


def table(pieces):
    return list(csv.DictReader(io.StringIO("".join(pieces), newline="")))


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE audit SET actor = ''",
        "DELETE FROM audit",
        "TRUNCATE audit",
        "SET LOCAL session_replication_role = replica; DELETE FROM audit",
    ],
)
async def test_postgres_refuses_to_change_the_log(pool, statement):
    with pytest.raises(asyncpg.InsufficientPrivilegeError, match="append-only"):
        await pool.execute(statement)


def test_every_change_by_an_admin_has_a_name_in_the_log():
    for rpc in PUBLIC_RPCS:
        if rpc.action.role == ROLE_ADMIN and rpc.action.effect != EFFECT_READS:
            assert rpc.action.audit or rpc.action.audits_itself, f"Give {rpc.name} an `audit`, not {name_of(rpc)}."
        assert not (rpc.streams and name_of(rpc))


async def test_who_approved_what_outlasts_the_session_without_secrets_or_local_only_content(
    user, admin, add_user, provider, workspace
):
    provider.script(call("shell", command=f"API_KEY={KEY} touch plain"), call("write_file", path="a", content=""), "Ok")
    run = await admin.start(workspace)
    first = await admin.until(run, "approval_requested")
    await admin.post(f"/v1/approvals/{first['approval_id']}/deny", reason="Not with that key.")
    second = await admin.until(run, "approval_requested", after=first["seq"])
    edit = json.dumps({"path": "b.txt", "content": "a whole private file"})
    await admin.post(f"/v1/approvals/{second['approval_id']}/approve", arguments=edit)
    await admin.finish(run, approve=None)
    await admin.request("DELETE", f"/v1/sessions/{run['session_id']}")
    provider.script(call("shell", command="touch merger-plan"), "Ok")
    local = await admin.start(workspace, local_only=True)
    asked = await admin.until(local, "approval_requested")
    await admin.post(f"/v1/approvals/{asked['approval_id']}/approve", remember="workspace")
    await admin.finish(local, approve=None)
    (rule,) = (await admin.get("/v1/rules", workspace_id=local["workspace_id"]))["rules"]
    await admin.request("DELETE", f"/v1/rules/{rule['rule_id']}")

    denied, approved, deleted = await entries(user, session_id=run["session_id"])
    assert (denied["action"], denied["actor"], denied["target"]) == (
        "approval.denied",
        admin.name,
        first["approval_id"],
    )
    assert "API_KEY=<secret> touch plain" in denied["detail"] and "Not with that key." in denied["detail"]
    assert approved["detail"].endswith("edited: b.txt") and deleted["action"] == "session.deleted"
    everything = await entries(user, user=admin.name)
    assert [(each["action"], each["detail"]) for each in everything[-3:]] == [
        (action, "(local-only)") for action in ("approval.approved", "rule.added", "rule.removed")
    ]
    assert [each["action"] for each in everything].count("workspace.registered") == 1
    assert not [word for word in (KEY, "merger", "private file") if word in json.dumps(everything)]
    stranger = await add_user("approver")
    assert await entries(stranger, user=admin.name) == await entries(stranger, session_id=run["session_id"]) == []


async def test_a_decision_that_commits_late_is_not_passed_over(stack, user):
    session = new_id("ses")

    async def decide(connection, detail):
        await decisions.record(connection, "x", "denied", actor="x", subject_id="", session_id=session, detail=detail)

    async with open_database(stack.wiring()[POSTGRES_URL], "approval") as pool, pool.acquire() as slow:
        await slow.execute("SET idle_in_transaction_session_timeout = 0")
        async with slow.transaction():
            await decide(slow, "slow")
            await decide(pool, "quick")
            assert [each["detail"] for each in await entries(user, session_id=session)] == ["quick"]
    for seen in await asyncio.gather(*(entries(user, session_id=session) for _ in range(3))):
        assert [each["detail"] for each in seen] == ["slow", "quick"]


async def test_an_admins_changes_are_recorded_without_their_secrets(admin, provider):
    given = {"name": "audited", "url": provider.url.replace("//", "//me:hunter2@"), "headers": {"X-Team": "hunter3"}}
    await admin.post("/v1/catalog/providers", **given, models=[{"id": "m", "context": 8000}])
    await admin.request("DELETE", "/v1/catalog/providers/audited")
    await admin.request("DELETE", "/v1/catalog/providers/audited", expect=404)
    await add_skills(admin, skill("audited", "Is recorded.", "A private body."), team=True)
    await admin.request("DELETE", "/v1/team-skills/audited")

    seen = [each for each in await entries(admin, user=admin.name) if each["actor"] == admin.name]
    assert [each["action"] for each in seen] == [
        *("provider.added", "provider.removed", "team_skill.added", "team_skill.removed")
    ]
    assert seen[0]["target"] == seen[1]["target"] == seen[3]["target"] == "audited" and "audited" in seen[2]["detail"]
    assert "(hidden)@127.0.0.1" in seen[0]["detail"] and "models: m; headers: (given)" in seen[0]["detail"]
    assert "hunter" not in json.dumps(seen)


async def test_a_member_reads_their_own_credentials_workspaces_shares_and_refusals(add_user):
    member = await add_user("member")
    await member.post("/v1/git-credentials", host="git.invalid", token="hunter2-hunter2")
    made = (await member.post("/v1/managed-workspaces", name="scratch"))["workspace_id"]
    await member.post("/v1/shares", workspace_id=made, users=["owner"])
    await member.request("DELETE", f"/v1/workspaces/{made}")
    await member.post("/v1/settings", expect=403)

    seen = await entries(member)
    assert [(each["action"], each["target"], each["detail"]) for each in seen[2:-1]] == [
        ("credential.stored", "", "host: git.invalid; token: (given)"),
        ("workspace.created", made, "name: scratch"),
        ("share.added", made, "users: owner"),
        ("workspace.removed", made, ""),
    ]
    assert [each["action"] for each in (*seen[:2], seen[-1])] == ["user.added", "token.created", "access.refused"]


async def test_a_request_whose_gateway_died_is_recorded_as_unknown(user, pool):
    await pool.execute(
        "INSERT INTO audit_begun VALUES ($1, now() - interval '1 hour', 'provider.added', 'unknown', 'x', '', $1, '')",
        entry := new_id("aud"),
    )

    assert [each["outcome"] for each in await entries(user, target=entry)] == ["unknown"]


async def test_settings_are_recorded_with_both_values_and_an_edit_by_hand_once(admin, config_file):
    await entries(admin)
    since = datetime.now(UTC).isoformat()
    await admin.post("/v1/settings", values={"budget.run_usd": "7", "privacy.patterns": '["falcon"]'})
    config_file.write_text(config_file.read_text().replace("run_usd = 7", "run_usd = 9"))
    await admin.post("/v1/settings", values={"budget.run_usd": ""})
    for secret in "hunter2", "hunter3":
        lines = config_file.read_text().replace('headers = {X-Key = "hunter2"}\n', "")
        config_file.write_text(lines.replace('name = "far"\n', f'name = "far"\nheaders = {{X-Key = "{secret}"}}\n'))
        await asyncio.gather(entries(admin), entries(admin))

    assert [
        (each["action"], each["actor"], each["target"], each["detail"])
        for each in await entries(admin, action="settings", since=since)
    ] == [
        ("settings.changed", admin.name, "budget.run_usd", "(not set) → 7"),
        ("settings.changed", admin.name, "privacy.patterns", "[] → (1 hidden)"),
        ("settings.edited", "", "budget.run_usd", "7 → 9"),
        ("settings.changed", admin.name, "budget.run_usd", "9 → (not set)"),
        ("settings.edited", "", "providers.far.headers", "(not set) → X-Key: (hidden)"),
        ("settings.edited", "", "providers.far.headers", "X-Key: (hidden) → X-Key: (hidden) (a hidden part changed)"),
    ]


async def test_refusals_past_the_limit_are_counted_in_one_entry(user, pool):
    actor = new_id("who")
    for number in range(100):
        await log.record_refusal(pool, "access.refused", actor=actor, address="a" if number < 30 else str(number))
    await pool.execute("UPDATE audit_refusals SET hour = hour - interval '1 day' WHERE actor = $1", actor)

    *listed, rest = await entries(user, user=actor, outcome="refused", limit=500)
    assert (len(listed), [each["address"] for each in listed].count("a")) == (60, 20)
    assert rest["action"] == "access.unlisted" and rest["detail"].startswith("40 more refusals")


async def test_an_export_of_the_log_is_whole_and_safe_in_a_spreadsheet(stack, user, add_user, pool):
    member = await add_user("member")
    tricks = ["=1+1", " @SUM(A1)", "-2", "\tx", "a;+b", 'say "é",\nthen \x1b[2J']
    details = [*tricks, *map(str, range(1000))]
    async with pool.acquire() as connection, connection.transaction():
        for detail in details:
            await log.record(connection, "test.wrote", actor="owner", owner=member.name, detail=detail, address="here")

    pieces = await exported(member, "/v1/audit/export", action="test")
    rows = table(pieces)
    assert len(pieces) == 2 and {row["address"] for row in rows} == {""}
    assert [row["detail"] for row in rows] == [
        *("'=1+1", "' @SUM(A1)", "'-2", "'\tx", "a;'+b", 'say "é",\nthen \\u001b[2J', *details[6:])
    ]
    printed = stack.terret("audit", "test.wrote", "--user", member.name, "--since", "1h", "--export", "jsonl").stdout
    assert [(row["detail"], row["address"]) for row in map(json.loads, printed.splitlines())] == [
        (detail, "here") for detail in details
    ]
    (export,) = await entries(user, action="export", user=member.name)
    assert (export["action"], export["detail"]) == ("export.audit", "action: test")
    middle = rows[500]["created_at"]
    page = await member.get("/v1/audit", action="test", until=middle, limit=300)
    rest = await member.get("/v1/audit", action="test", until=middle, limit=300, cursor=page["next_cursor"])
    assert [each["detail"] for each in page["entries"] + rest["entries"]] == details[:500][::-1]
    await member.get("/v1/audit", expect=400, outcome="fine")


async def test_spend_is_exported_by_day_user_and_model(stack, user, admin, add_user, provider, workspace):
    provider.always("Done.")
    for _ in range(2):
        await admin.run(workspace)
    async with open_database(stack.wiring()[POSTGRES_URL], "router") as router:
        await router.execute(
            """
            INSERT INTO calls SELECT 'old' || n, 'past', false, '', 'lab/m ' || n % 5001, $1::timestamptz
                + n / 5002 * interval '20 days', 1, 'ok', 10, 1, 0, false, 0.00001, 'lab', '', '', false
            FROM generate_series(0, 5002) AS n
            """,
            datetime(2020, 1, 1, 23, 59, tzinfo=UTC),
        )
        try:
            old = table(await exported(user, "/v1/usage/all/export", last_day="2020-12-31"))
            report = await user.get(
                "/v1/usage/all", by="day", user="past", first_day="2020-01-02", last_day="2020-02-01"
            )
        finally:
            await router.execute("DELETE FROM calls WHERE owner = 'past'")

    assert len({(row["day"], row["model"]) for row in old}) == len(old) == 5002
    assert sum(int(row["calls"]) for row in old) == 5003
    assert (old[0]["day"], old[0]["cost_usd"], old[-1]["day"]) == ("2020-01-01", "0.00002", "2020-01-21")
    assert [(row["name"], row["calls"]) for row in report["rows"]] == [("2020-01-21", 1)]
    (own,) = map(json.loads, "".join(await exported(admin, "/v1/usage/export", format="jsonl", days=2)).splitlines())
    assert (own["user"], own["model"], own["calls"], own["cost_usd"]) == (admin.name, "lab/coder", 2, 0.0004)
    (printed,) = table(stack.terret("usage", "--user", admin.name, "--export", "csv").stdout)
    assert (printed["input_tokens"], printed["cost_usd"]) == ("200", "0.0004")
    assert table(await exported(await add_user("member"), "/v1/usage/export")) == []
    tomorrow = str(datetime.now(UTC).date() + timedelta(days=2))
    for wrong in {"first_day": "March"}, {"first_day": tomorrow}, {"cursor": "x"}, {"days": 1, "first_day": tomorrow}:
        await admin.get("/v1/usage/export", expect=400, **wrong)
