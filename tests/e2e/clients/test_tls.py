"""A replica that serves TLS: grpcurl, the client, `terret login`, renewal, and limits that it shares with another."""

import asyncio
import json
import re
import ssl
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption

from terret.client import Client, Kind, TerretError
from terret.foundation.certificate import Certificate
from terret.foundation.settings import check_settings
from terret.foundation.settings.serving import Gateway
from terret.launcher import programs
from terret.v1.identity_pb2 import GetIdentityRequest
from tests.support.provider import call
from tests.support.stack import TERRET, Stack, frozen, lab_config
from tests.support.tls import Authority, served_certificate, tls_gateway
from tests.support.user import User

GRPCURL = programs.Program("grpcurl", "grpcurl", "grpcurl >=1.9")
DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture(scope="module")
def secure(stack, tmp_path_factory):
    with tls_gateway(stack, tmp_path_factory.mktemp("tls")) as replica:
        yield replica


@pytest.fixture
async def grpcurl(secure):
    program = await programs.ensure(GRPCURL)

    def run(method, request=None, token=None, *headers):
        """It is given no proto files, so all that it knows comes from reflection."""
        options = [f"-H={header}" for header in (*headers, *[f"authorization: Bearer {token}"] * bool(token))]
        options += [] if request is None else ["-d", json.dumps(request)]
        command = [program, "-cacert", secure.authority.ca_file, *options, secure.grpc, method]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    return run


def objects(done):
    assert done.returncode == 0, done.stderr
    return json.loads("[" + done.stdout.replace("}\n{", "},{") + "]")


@pytest.mark.slow
def test_grpcurl_starts_a_run_and_follows_its_events(grpcurl, stack, provider, workspace):
    provider.script(call("list_files"), "Over TLS.")
    assert "terret.v1.RunService" in grpcurl("list").stdout.split()

    (made,) = objects(grpcurl("terret.v1.SessionService/RegisterWorkspace", {"path": str(workspace)}, stack.token))
    start = {"workspace_id": made["workspace_id"], "prompt": "Hello"}
    (run,) = objects(grpcurl("terret.v1.RunService/StartRun", start, stack.token))
    events = objects(grpcurl("terret.v1.EventService/WatchRun", {"run_id": run["run_id"]}, stack.token))

    assert any("tool_finished" in event for event in events)
    assert events[-2]["message"]["text"] == "Over TLS."
    assert events[-1]["run_finished"]["status"] == "RUN_STATUS_COMPLETED"


async def test_metadata_sets_neither_owner_nor_role(grpcurl, stack, user, add_user, workspace):
    viewer = await add_user("viewer")
    await user.post("/v1/workspaces", path=str(workspace))
    claims = "terret-owner: owner", "terret-role: 4"

    (identity,) = objects(grpcurl("terret.v1.IdentityService/GetIdentity", {}, viewer.token, *claims))
    assert (identity["user"], identity["role"]) == (viewer.name, "ROLE_VIEWER")
    assert objects(grpcurl("terret.v1.SessionService/ListWorkspaces", {}, viewer.token, *claims)) == [{}]
    assert "PermissionDenied" in grpcurl("terret.v1.RunService/StartRun", {}, viewer.token, *claims).stderr
    for token in None, stack.wiring()["TERRET_SERVICE_TOKEN"]:
        assert "Unauthenticated" in grpcurl("terret.v1.RunService/ListRuns", {}, token, *claims).stderr


def test_both_ports_take_up_a_renewed_certificate_and_outlast_a_bad_one(secure):
    context = ssl.create_default_context(cafile=secure.authority.ca_file)
    context.set_alpn_protocols(["h2", "http/1.1"])

    def served():
        return {served_certificate(address, context) for address in (secure.url, secure.grpc)}

    before, renewed = served(), secure.authority.issue()
    assert served() == {renewed} != before
    secure.authority.key_file.write_text("half written")
    assert served() == {renewed}
    assert {secure.authority.issue()} == served()


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda ca: ca.cert_file.unlink(), "tls_cert_file: .*cert.pem cannot be read: No such file"),
        (lambda ca: ca.cert_file.write_bytes(ca.key_file.read_bytes()), "tls_cert_file: .* holds no PEM certificate"),
        (lambda ca: ca.key_file.write_text(""), "tls_key_file: .* holds no PEM private key"),
        (lambda ca: ca.cert_file.write_bytes(ca.ca_file.read_bytes()), "is not the key of the first certificate"),
        (lambda ca: ca.issue(encryption=BestAvailableEncryption(b"word")), "has a passphrase"),
        (lambda ca: ca.issue(days=-1), "expired on"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, spoil, problem):
    spoil(authority := Authority(tmp_path))
    with pytest.raises(TerretError, match=problem):
        Certificate(Gateway(tls_cert_file=str(authority.cert_file), tls_key_file=str(authority.key_file)))


def test_files_saved_on_windows_are_read(tmp_path):
    authority = Authority(tmp_path)
    for file in authority.cert_file, authority.key_file:
        file.write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    settings = Gateway(tls_cert_file=str(authority.cert_file), tls_key_file=str(authority.key_file))
    assert Certificate(settings).current().chain.startswith(b"-----BEGIN CERTIFICATE-----\n")


@pytest.mark.parametrize(
    ("gateway", "problem"),
    [
        ({"listen": "0.0.0.0", "public_url": "https://terret.example"}, "in the clear"),
        ({"listen": "::", "allow_plaintext": True}, "set public_url"),
        ({"tls_cert_file": "/cert.pem"}, "set both"),
        ({"trusted_proxies": ["*"]}, "an IP address or a network"),
    ],
)
def test_settings_that_would_expose_tokens_are_refused(gateway, problem):
    with pytest.raises(TerretError, match=problem):
        check_settings({"gateway": gateway})


async def test_the_client_trusts_a_private_ca_only_when_told(secure, stack):
    async with Client(secure.url, stack.token, ca_file=secure.authority.ca_file) as client:
        assert (await client.call(GetIdentityRequest())).user == "owner"
    async with Client(secure.url, stack.token) as client:
        with pytest.raises(TerretError, match=r"is not trusted.*--ca-file"):
            await client.call(GetIdentityRequest())


@pytest.mark.slow
async def test_after_login_commands_and_the_documented_example_use_the_server(
    secure, stack, user, provider, tmp_path, monkeypatch
):
    (project := tmp_path / "my-project").mkdir()
    (skill := tmp_path / "laptop/.agents/skills/kept-at-home").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: kept-at-home\ndescription: Private notes.\n---\nNotes.\n")
    await user.post("/v1/workspaces", path=str(project))
    home = tmp_path / "laptop/.terret"
    laptop = {"HOME": str(home.parent), "TERRET_HOME": str(home), "PATH": f"{home.parent}/bin:{stack.env['PATH']}"}
    monkeypatch.delitem(stack.env, "TERRET_SKILL_FOLDERS")
    login = "login", secure.url.removeprefix("https://") + "/runs", "--ca-file", secure.authority.ca_file

    assert "Not logged in" in stack.terret(*login, input="wrong", env=laptop, check=False).stderr
    assert not home.exists()
    assert "as owner (admin)" in stack.terret(*login, input=f"\ufeff{stack.token}\r\n", env=laptop).stdout
    assert (home / "login.json").stat().st_mode & 0o777 == 0o600

    provider.script(call("shell", command="echo $HOME $PATH", read_only=True), "From afar.", "It grows moss.")
    assert stack.terret("run", "Go", "-w", project.name, env=laptop).stdout.endswith("From afar.\n")
    assert "/bin" in provider.results()[0]
    assert not re.search("laptop|kept-at-home", json.dumps(provider.requests))

    example = re.search(r"```python\n(.*?)```", (DOCS / "api.md").read_text(), re.S)[1]
    heavy = "\nimport sys\nassert not {'grpc', 'pydantic', 'rich', 'fastapi', 'asyncpg'} & set(sys.modules)"
    printed = await asyncio.to_thread(
        subprocess.check_output, [sys.executable, "-c", example + heavy], env=stack.env | laptop, text=True
    )
    assert printed.startswith("It grows moss.\n")
    assert "What does this project do?" in printed

    assert secure.url in stack.terret("status", env=laptop, check=False).stderr
    stack.terret("logout", env=laptop)
    assert list(home.iterdir()) == []


async def test_a_login_that_is_confirmed_in_the_browser_ends_with_logout(stack, add_user, tmp_path):
    member, laptop = await add_user("member"), {"TERRET_HOME": str(tmp_path), "BROWSER": "true"}
    login = await asyncio.create_subprocess_exec(
        TERRET, "login", stack.url, "--browser", env=stack.env | laptop, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    code = re.search(r"shows the code (\S+)\.", (await login.stderr.readuntil(b"Waiting")).decode())[1]
    await member.post(f"/v1/logins/{code}", confirm=True)
    assert f"as {member.name} (member)" in (await login.communicate())[0].decode()

    async with User(stack.url, json.loads((tmp_path / "login.json").read_text())["token"]) as from_laptop:
        await from_laptop.get("/v1/me")
        stack.terret("logout", env=laptop)
        await from_laptop.get("/v1/me", expect=401)


async def test_replicas_share_a_users_allowance(secure, config_file, add_user):
    member, original = await add_user("member"), secure.config.read_text()
    for file in config_file, secure.config:
        file.write_text(file.read_text() + "\n[limits]\nrequests_per_minute = 20\n")
    try:
        for _ in range(20):
            await member.get("/v1/me")
        async with Client(secure.url, member.token, ca_file=secure.authority.ca_file) as client:
            # By itself, this replica would take 20 more.
            with pytest.raises(TerretError) as refusal:
                for _ in range(19):
                    await client.send("GET", "/v1/me")
                    await asyncio.sleep(0.1)
        assert refusal.value.kind is Kind.RATE_LIMITED
    finally:
        secure.config.write_text(original)


@pytest.mark.slow
async def test_a_stack_with_tls_serves_its_own_commands_and_outlasts_frozen_servers(provider, tmp_path, workspace):
    authority = Authority(tmp_path / "tls")
    authority.issue(names=["terret.example"])
    public = 'public_url = "https://terret.example:7410"\n'
    config = f"{authority.settings}{public}[limits]\nrequests_per_minute = 200\n{lab_config(provider)}"
    with Stack(tmp_path / "home", config) as stack:
        provider.script("With TLS.")
        assert stack.terret("run", "Go", cwd=workspace).stdout == "With TLS.\n"
        assert stack.terret("open", "--print").stdout.startswith("https://terret.example:7410/")
        assert re.search("TLS: the certificate lasts.*gateway: healthy", stack.terret("doctor").stdout, re.S)
        async with User(stack.status()["direct_url"], stack.token) as user:
            with frozen(stack.pid("redis")):
                replies = [await user.http.get("/v1/me", ssl=False) for _ in range(300)]
                assert {reply.status for reply in replies} == {200, 429}
            postgres = psutil.Process(stack.pid("postgres"))
            with frozen(postgres.pid, *(backend.pid for backend in postgres.children())):
                await user.request("GET", "/healthz", 503, ssl=False)
                await user.request("GET", "/v1/runs", 503, ssl=False)
        authority.key_file.unlink()
        assert "key.pem cannot be read" in stack.terret("restart", check=False).stderr
        assert stack.status()["url"] == "https://terret.example:7410"
