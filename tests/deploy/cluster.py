"""A real kube-apiserver on etcd, with no nodes."""

import json
import secrets
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx2
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from terret.launcher.ports import Ports
from tests.deploy.support import APISERVER, ETCD, installed


class Cluster:
    def __init__(self, http, kubeconfig):
        self.http, self.kubeconfig = http, kubeconfig

    def create(self, thing, namespace=None, dry=True):
        """Fails on a field that the server does not know, as on one that is wrong."""
        version, kind = thing["apiVersion"], thing["kind"].lower()
        plural = kind.replace("policy", "policie").replace("ingress", "ingresse") + "s"
        place = f"/namespaces/{namespace}" if namespace else ""
        query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry else {})
        return self.http.post(
            f"/{'apis' if '/' in version else 'api'}/{version}{place}/{plural}", json=thing, params=query
        )


@contextmanager
def cluster(folder):
    """It has a namespace for each Pod Security level, by that name."""
    token = secrets.token_hex()
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    (folder / "key").write_bytes(key)
    with Ports() as ports:
        store, peers, port = ports.reserve(), ports.reserve(), ports.reserve()
    etcd = [
        *(installed(ETCD), "--data-dir=etcd", f"--listen-peer-urls=http://127.0.0.1:{peers}"),
        *(f"--{each}-client-urls=http://127.0.0.1:{store}" for each in ("listen", "advertise")),
    ]
    server = [
        *(installed(APISERVER), f"--etcd-servers=http://127.0.0.1:{store}", "--cert-dir=.", "--token-auth-file=tokens"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *("--service-account-key-file=key", "--service-account-signing-key-file=key", "--service-account-issuer=test"),
        *("--service-cluster-ip-range=10.96.0.0/24", "--endpoint-reconciler-type=none", "--allow-privileged"),
        # No controller is there to make a namespace's account.
        *("--disable-admission-plugins=ServiceAccount", "--watch-cache=false", "--enable-priority-and-fairness=false"),
    ]
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("wb"))
        for command in etcd, server:
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
            stack.callback(process.kill)
        url, certificate, give_up = f"https://127.0.0.1:{port}", folder / "apiserver.crt", time.monotonic() + 180
        while True:
            assert process.poll() is None and time.monotonic() < give_up, (folder / "log").read_text()[-3000:]
            with suppress(OSError, httpx2.TransportError):
                trusted = ssl.create_default_context(cafile=certificate)
                headers = {"Authorization": f"Bearer {token}"}
                http = httpx2.Client(base_url=url, verify=trusted, headers=headers, trust_env=False, timeout=60)
                if stack.enter_context(http).get("/readyz").is_success:
                    break
            time.sleep(0.2)
        settings = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(certificate)}}],
            "users": [{"name": "test", "user": {"token": token}}],
        }
        (folder / "kubeconfig").write_text(json.dumps(settings))
        started = Cluster(http, folder / "kubeconfig")
        for level in "restricted", "baseline", "privileged":
            metadata = {"name": level, "labels": {"pod-security.kubernetes.io/enforce": level}}
            started.create(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, dry=False
            ).raise_for_status()
        yield started
