import re
import stat
import subprocess

import pytest

from terret.foundation import wiring
from tests.deploy.support import COMPOSE, PROJECTS_OWNER, Checkout, image_variables, installed

EVERY_PROFILE = "--profile", "*"


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.fixture(scope="module")
def ready(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("compose")).set_up()
    checkout.add(".env.router", "LAB_KEY=sk-for-the-router\n")
    checkout.add(".env.research", "TAVILY_API_KEY=tvly-for-research\n")
    checkout.add(".env.atlas", "TERRET_ZENODO_TOKEN=for-the-atlas\n")
    return checkout


@pytest.fixture(scope="module")
def services(ready):
    return ready.services(*EVERY_PROFILE)


def secrets_of(checkout):
    return dict(re.findall(r"^TERRET_(\w+)='([0-9a-f]{64})'$", (checkout.root / ".env").read_text(), re.M))


def test_there_are_no_default_passwords_and_the_refusal_says_what_to_run(checkout):
    done = checkout.run(installed(COMPOSE), "config")
    assert done.returncode and "run deploy/setup.sh" in done.stderr


def test_secrets_are_made_once_and_are_new_for_each_installation(checkout, ready):
    first = secrets_of(checkout.set_up())
    checkout.add(".env", "TERRET_PORT=8000")
    checkout.projects = checkout.projects / "narrower $HOME"
    checkout.projects.mkdir()
    subprocess.run(["chown", str(PROJECTS_OWNER), checkout.projects], check=True)
    services = checkout.set_up().services()

    assert secrets_of(checkout) == first
    assert len({*first.values(), *secrets_of(ready).values()}) == 2 * len(first) > 0
    assert stat.S_IMODE((checkout.root / ".env").stat().st_mode) == 0o600
    assert services["gateway"]["ports"][0]["published"] == "8000"
    assert services["agent-runtime"]["volumes"][-1]["source"] == str(checkout.projects)


@pytest.mark.parametrize(("folder", "why"), [("missing", "not a folder"), ("/", "system"), ("../home", "own settings")])
def test_a_wrong_projects_folder_is_refused(checkout, folder, why):
    done = checkout.run("deploy/setup.sh", folder)
    assert done.returncode and why in done.stderr and not (checkout.root / ".env").exists()


def test_it_has_every_service_and_store_with_a_health_check(ready):
    services = ready.services()
    assert set(services) == {*wiring.SERVICES, "postgres", "redis", "nats", "qdrant", "migrate"}
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]
    for name in wiring.SERVICES:
        assert services[name]["command"][-1] == f"terret.{name.replace('-', '_')}"
        for peer in {*wiring.SERVICES} - {"gateway"} | {name}:
            address = services[name]["environment"][wiring.address_variable(peer)]
            assert address == f"{'0.0.0.0' if peer == name else peer}:7411"


def test_only_the_gateway_is_published_and_only_on_loopback(services):
    assert {(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])} == {
        ("gateway", "127.0.0.1")
    }
    assert not [name for name, each in services.items() if each.get("privileged") or each["cap_drop"] != ["ALL"]]


def test_each_secret_reaches_only_those_that_need_it(ready, services):
    holders = {
        secret: {name for name, service in services.items() if value in str(service)}
        for secret, value in (
            secrets_of(ready)
            | {"LAB_KEY": "sk-for-the-router", "TAVILY_API_KEY": "tvly-for-research"}
            | {"ZENODO_TOKEN": "for-the-atlas"}
        ).items()
    }
    assert holders == {
        "SERVICE_TOKEN": {*wiring.SERVICES},
        "POSTGRES_PASSWORD": {*wiring.SERVICES, "postgres", "migrate", "backup"},
        "NATS_PASSWORD": {*wiring.SERVICES, "nats"},
        "REDIS_PASSWORD": {"gateway", "router", "research", "redis"},
        "QDRANT_KEY": {"skill", "research", "qdrant"},
        "OWNER_TOKEN": {"gateway"},
        "PROVIDER_SECRET": {"router", "backup"},
        "CREDENTIAL_SECRET": {"agent-runtime", "backup"},
        "LAB_KEY": {"router"},
        "TAVILY_API_KEY": {"research"},
        "ZENODO_TOKEN": {"scientia-atlas"},
    }


def test_the_projects_folder_keeps_its_path_and_its_owner(ready, services):
    runtime = services["agent-runtime"]
    mounts = {mount["target"]: mount["source"] for mount in runtime["volumes"] if not mount.get("read_only")}
    assert mounts == {str(ready.projects): str(ready.projects), "/var/lib/terret": "files"}
    assert all(
        image_variables()[name].startswith("/var/lib/terret/") for name in ("TERRET_HOME", "TERRET_WORKSPACE_ROOT")
    )
    assert runtime["user"].startswith(f"{PROJECTS_OWNER}:")
    assert services["migrate"]["build"]["args"]["USER_ID"] == str(PROJECTS_OWNER)


def test_the_profiles_join_in_with_the_lines_that_the_docs_give(checkout):
    assert not checkout.set_up().services()["router"]["environment"][wiring.OLLAMA_URL]
    checkout.add(".env", "COMPOSE_PROFILES=ollama,traces\nTERRET_OLLAMA_MODEL=qwen3:8b\n")
    checkout.add(
        ".env", "TERRET_OTLP_ENDPOINT=http://jaeger:4318\nCOMPOSE_FILE=docker-compose.yml:deploy/show-traces.yml\n"
    )
    services = checkout.services()

    assert services["router"]["environment"][wiring.OLLAMA_URL] == "http://ollama:11434"
    assert {name for name, each in services.items() if "models" in each["networks"]} == {
        "router",
        "ollama",
        "ollama-pull",
    }
    assert services["jaeger"]["ports"][0]["host_ip"] == "127.0.0.1"
    for name in wiring.SERVICES:
        assert services[name]["environment"]["OTEL_EXPORTER_OTLP_ENDPOINT"] == "http://jaeger:4318"
