import json
import subprocess

import pytest
import yaml

from terret.foundation import wiring
from tests.deploy import cluster as apiserver
from tests.deploy.support import HELM, ROOT, Checkout, installed

CHART = ROOT / "deploy/helm"
STORES = "postgres", "redis", "nats", "qdrant"
IMAGE = {"image": {"repository": "example.test:5000/terret"}}
TEAM = {
    "config": '\ufeff[budget]\r\ndaily_usd = 20.0 # {{ "as it is" }}\r\n',
    "existingSecret": "ours",
    "defaults": {"autoscaling": {"enabled": True}, "nodeSelector": {"pool": "terret"}},
    "services": {"router": {"envFromSecrets": ["keys"], "env": {"HTTPS_PROXY": "http://proxy.example.test:3128"}}},
    "sandbox": {"seccompProfile": "terret.json", "appArmorProfile": "terret"},
    "workspaces": {"accessMode": "ReadWriteMany", "storageClass": "shared"},
    "gateway": {"trustedProxies": ["10.1.0.0/16"]},
    "ingress": {"enabled": True, "host": "terret.example.test", "grpcHost": "grpc.example.test", "tlsSecret": "tls"},
    "networkPolicy": {"egress": {"router": [{"to": [{"ipBlock": {"cidr": "10.2.0.0/24"}}]}]}},
    "telemetry": {"otlpEndpoint": "http://collector.monitoring:4318"},
    "backup": {"enabled": True},
    **{store: {"bundled": False, "external": {"secret": f"our-{store}"}} for store in STORES},
}
VARIANTS = {
    "default": {},
    "team": TEAM,
    "older cluster": {
        "sandbox": {"mode": "privileged"},
        "publicUrl": "https://terret.example.test:7410",
        "gateway": {"serviceType": "LoadBalancer", "tlsSecret": "tls"},
        "workspaces": {"existingClaim": "ours"},
    },
    "restoring with no sandbox": {"sandbox": {"mode": "none"}, "paused": True, "backup": {"enabled": True}},
}


def helm(*arguments, values):
    command = [installed(HELM), *map(str, arguments), "--values", "-"]
    return subprocess.run(command, input=json.dumps(IMAGE | values), capture_output=True, text=True)


def render(values, namespace="privileged", release="terret"):
    done = helm("template", release, CHART, "--namespace", namespace, values=values)
    assert done.returncode == 0, done.stderr
    things = filter(None, yaml.load_all(done.stdout, yaml.CSafeLoader))
    return {(thing["kind"], thing["metadata"]["name"].removeprefix(release).lstrip("-")): thing for thing in things}


def pods(things):
    return {
        name: thing["spec"]["template"] for (_, name), thing in things.items() if "template" in thing.get("spec", {})
    }


def variables(pod):
    return {each["name"]: each.get("value", each.get("valueFrom")) for each in pod["spec"]["containers"][0]["env"]}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with apiserver.cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(scope="module")
def rendered():
    return {name: render(values) for name, values in VARIANTS.items()}


def test_helm_lint_finds_nothing():
    done = helm("lint", "--strict", CHART, values=TEAM)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_api_server_accepts_everything_and_only_the_sandbox_is_above_restricted(cluster, rendered, variant):
    for key, thing in rendered[variant].items():
        reply = cluster.create(thing, "privileged")
        assert reply.status_code == 201 and "warning" not in reply.headers, (key, reply.text, reply.headers)

    for name, template in pods(rendered[variant]).items():
        # A StatefulSet adds its claim to each pod.
        volumes = [*template["spec"]["volumes"], {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name},
            "spec": template["spec"] | {"volumes": volumes},
        }
        sandboxes = name == "agent-runtime" and variant != "restoring with no sandbox"
        reply = cluster.create(pod, "restricted")
        assert reply.status_code == (403 if sandboxes else 201), (name, reply.text)
        if sandboxes:
            assert "violates PodSecurity" in reply.text
            # The server drops, without a word, the fields of a feature that it has turned off.
            kept, asked = cluster.create(pod, "privileged").json()["spec"], pod["spec"]
            assert kept["containers"][0]["securityContext"] == asked["containers"][0]["securityContext"]
            assert kept.get("hostUsers") == asked.get("hostUsers")


def test_the_dry_run_can_fail(cluster, rendered):
    thing = rendered["default"]["Deployment", "router"]
    reply = cluster.create(thing | {"spec": thing["spec"] | {"replica": 2}}, "privileged")
    assert reply.status_code == 400 and "unknown field" in reply.text


@pytest.mark.slow
def test_an_upgrade_keeps_the_generated_secrets(cluster):
    def secrets_after(command, values):
        options = "--kubeconfig", cluster.kubeconfig, "--namespace", "baseline", "--no-hooks"
        done = helm(command, "kept", CHART, *options, values=values)
        assert done.returncode == 0, done.stderr
        return cluster.http.get("/api/v1/namespaces/baseline/secrets/kept-terret").json()["data"]

    first = secrets_after("install", {})
    assert len(set(first.values())) == len(first) == 8
    assert secrets_after("upgrade", {"defaults": {"replicas": 3}}) == first


def test_every_service_is_there_with_what_compose_gives_it(rendered, tmp_path):
    things, composed = rendered["default"], Checkout(tmp_path).set_up().services()
    assert {name for kind, name in things if kind == "Deployment"} == {*wiring.SERVICES}
    for name in wiring.SERVICES:
        assert all((kind, name) in things for kind in ("Service", "PodDisruptionBudget", "NetworkPolicy"))
        assert ("HorizontalPodAutoscaler", name) in rendered["team"]
        assert things["Deployment", name]["spec"]["replicas"] == 2
        assert "replicas" not in rendered["team"]["Deployment", name]["spec"]
        (container,) = pods(things)[name]["spec"]["containers"]
        assert {"startupProbe", "livenessProbe", "readinessProbe"} <= container.keys()
        assert container["resources"]["limits"]["memory"] and container["args"] == composed[name]["command"]

        def secrets(given):
            stores = wiring.POSTGRES_URL, wiring.REDIS_URL, wiring.NATS_URL
            return {each for each in given if each in stores or each.endswith(("_SECRET", "_TOKEN", "_KEY"))}

        for variant in "default", "team":
            given = variables(pods(rendered[variant])[name])
            assert secrets(given) == secrets(composed[name]["environment"]) - {"TERRET_TOKEN"}
    for store in "redis", "nats":
        assert pods(things)[store]["spec"]["containers"][0]["args"] == composed[store]["command"]
    for store in STORES:
        assert pods(things)[store]["spec"]["containers"][0]["image"] == composed[store]["image"]


def test_every_secret_that_a_pod_names_is_generated_or_is_the_users(rendered):
    def named(things):
        given = (value for pod in pods(things).values() for value in variables(pod).values())
        return {(v["secretKeyRef"]["name"], v["secretKeyRef"]["key"]) for v in given if isinstance(v, dict)}

    assert named(rendered["default"]) == {("terret", key) for key in rendered["default"]["Secret", ""]["data"]}
    assert {name for name, _ in named(rendered["team"])} == {"ours", *(f"our-{store}" for store in STORES)}
    assert not {"Secret", "StatefulSet"} & {kind for kind, _ in rendered["team"]}


def test_the_policies_open_just_the_connections_that_pods_are_told_to_make(rendered):
    things = rendered["restoring with no sandbox"]
    policies, all_pods = [each["spec"] for (kind, _), each in things.items() if kind == "NetworkPolicy"], pods(things)

    def picks(peer, name):
        return (
            "podSelector" in peer
            and peer["podSelector"]["matchLabels"].items() <= all_pods[name]["metadata"]["labels"].items()
        )

    def allows(name, direction, side, other, port):
        return any(
            port in [each["port"] for each in rule.get("ports", [{"port": port}])]
            and (not rule.get(side) or any(picks(peer, other) for peer in rule[side]))
            for policy in policies
            if picks(policy, name)
            for rule in policy.get(direction) or []
        )

    for source, pod in all_pods.items():
        given = variables(pod)
        for (kind, target), service in things.items():
            if kind == "Service" and target != source:
                port = service["spec"]["ports"][0]["port"]
                told = any(f"terret-{target}:{port}" in str(value) for value in given.values())
                opened = allows(source, "egress", "to", target, port) and allows(
                    target, "ingress", "from", source, port
                )
                assert opened == told, (source, target)


def test_the_ingress_suits_streams_and_the_gateway_knows_its_name(rendered):
    things = rendered["team"]
    annotations = things["Ingress", "http"]["metadata"]["annotations"]
    assert annotations["nginx.ingress.kubernetes.io/proxy-buffering"] == "off"
    assert int(annotations["nginx.ingress.kubernetes.io/proxy-read-timeout"]) >= 3600
    assert variables(pods(things)["gateway"])["TERRET_PUBLIC_URL"] == "https://terret.example.test"
    assert things["ConfigMap", ""]["data"]["config.toml"] == TEAM["config"][1:]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {"repository": ""}}, "Set image.repository"),
        ({"services": {"ruoter": {"replicas": 3}}}, "ruoter"),
        ({"defaults": {"replica": 3}}, "replica"),
        ({"defaults": {"replicas": 9, "autoscaling": {"enabled": True}}}, "maxReplicas is below replicas"),
        ({"postgres": {"bundled": False}}, "set postgres.external.secret"),
        ({"redis": {"external": {"secret": "ours"}}}, "redis.bundled=false"),
        ({"ingress": {"enabled": True, "host": "terret.example.test"}}, "in the clear"),
        ({"config": "[budget"}, "config is not valid TOML"),
    ],
)
def test_wrong_values_are_refused(values, message):
    done = helm("template", CHART, values=values)
    assert done.returncode and message in done.stderr, done.stderr
