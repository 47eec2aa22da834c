"""Reading and changing the server's settings through the gateway."""

import asyncio
import json


def by_key(listed):
    return {setting["key"]: setting for setting in listed["settings"]}


async def test_every_setting_is_described_and_no_secret_is_given(config_file, user, add_user):
    with config_file.open("a") as file:
        file.write("""
[privacy]
patterns = ["project-PRIVATE"]
[telemetry]
otlp_endpoint = "https://me:pass/PRIVATE@collector.test/v1?token=PRIVATE"
[[providers]]
name = "guarded"
dialect = "openai-chat"
base_url = "https://guarded.test/v1?key=a@PRIVATE"
proxy = "http://PRIVATE@proxy.test:3128"
api_key_env = "gsk_PRIVATE"
headers = { X-Team = "PRIVATE" }
extra_body = { token = "PRIVATE" }
models = [{ id = "m", context = 8000, input_price = 1.0, output_price = 1.0 }]
""")
    viewer = await add_user("viewer")
    seen, whole = await viewer.get("/v1/settings"), await user.get("/v1/settings")

    assert all(setting["title"] and setting["description"] and setting["kind"] for setting in seen["settings"])
    assert "PRIVATE" not in json.dumps(seen)
    assert (by_key(seen)["privacy.patterns"]["withheld"], seen["path"], seen["revision"]) == (True, "", "")
    assert json.dumps(whole).count("PRIVATE") == 1
    assert by_key(whole)["privacy.patterns"]["value"] == '["project-PRIVATE"]'
    collector = by_key(seen)["telemetry.otlp_endpoint"]
    assert (collector["value"], collector["awaits_restart"]) == ("https://(hidden)@collector.test/v1?(hidden)", True)
    assert seen["providers"][-1]["values"]["headers"] == "X-Team: (hidden)"
    assert by_key(seen)["routing.model"].items() >= {"value": "lab/coder", "default_value": "auto"}.items()
    await (await add_user("approver")).post("/v1/settings", 403, values={"budget.daily_usd": "1"})


async def test_a_wrong_change_names_its_cause_and_changes_nothing(config_file, user):
    before = config_file.read_bytes()
    for key, value, cause in [
        ("budget.daily_usd", "-1", "greater than or equal to 0"),
        ("budget.daily_usd", "lots", "must be a number"),
        ("budget.daily_usd", "true", "valid number"),
        ("budget.dayly_usd", "1", "Did you mean budget.daily_usd?"),
        ("privacy.patterns", '["("]', "not a regular expression"),
        ("privacy.patterns", "[" * 5000, "must be a JSON list"),
        ("privacy.workspaces", '["here", null]', "absolute path"),
        ("routing.model", "lab/codr", "lab/coder"),
        ("sandbox.variables", '["HOME"]', "only in config.toml"),
    ]:
        refusal = await user.post("/v1/settings", 400, values={"routing.preference": "best", key: value})
        assert key in refusal["error"]["message"]
        assert cause in refusal["error"]["message"]
    await user.post("/v1/settings", 413, values={"privacy.patterns": json.dumps(["x" * 300_000])})
    assert config_file.read_bytes() == before


async def test_of_edits_made_at_once_only_one_is_taken(config_file, user):
    revision = (await user.get("/v1/settings"))["revision"]

    async def save(seconds):
        change = {"values": {"approvals.expiry_seconds": str(seconds)}, "revision": revision}
        async with user.http.post("/v1/settings", json=change) as response:
            return response.status, seconds, await response.json()

    (status, seconds, saved), *refused = sorted(await asyncio.gather(*map(save, range(100, 106))))
    assert (status, saved["needs_restart"]) == (200, ["approvals.expiry_seconds"])
    assert {status for status, *_ in refused} == {409}
    assert f"expiry_seconds = {seconds}" in config_file.read_text()


async def test_a_broken_or_read_only_file_is_explained_and_left_alone(config_file, user):
    await user.get("/v1/settings")
    config_file.write_text(broken := config_file.read_text() + "\n[budget\n")
    listed = await user.get("/v1/settings")
    assert "not valid TOML" in listed["problem"]
    assert by_key(listed)["routing.model"]["value"] == "lab/coder"
    await user.post("/v1/settings", 400, values={"budget.run_usd": "1"})

    config_file.chmod(0o444)
    assert "read-only" in (await user.get("/v1/settings"))["read_only"]
    assert "read-only" in (await user.post("/v1/settings", 409, values={"budget.run_usd": "1"}))["error"]["message"]
    assert config_file.read_text() == broken
