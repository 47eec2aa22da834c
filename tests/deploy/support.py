"""The deployment files, as the programs that read them see them."""

import asyncio
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from terret.launcher import programs
from terret.launcher.programs import Program

ROOT = Path(__file__).parents[2]
COMPOSE = Program("docker-compose", "docker-compose", "docker-compose >=2.24", any_copy=False)
HELM = Program("helm", "helm", "kubernetes-helm >=3.17", any_copy=False)
ETCD = Program("etcd", "etcd", "etcd", any_copy=False)
APISERVER = Program("kube-apiserver", "kubernetes-server", "kubernetes-server >=1.33", any_copy=False)
# Its folder has libseccomp.
SECCOMP = Program("scmp_sys_resolver", "libseccomp", "libseccomp", any_copy=False)
# Neither root's nor the image's own.
PROJECTS_OWNER = os.getuid() or 1234


def installed(program):
    with ThreadPoolExecutor() as thread:
        return str(thread.submit(asyncio.run, programs.ensure(program)).result())


def image_variables():
    """What the Dockerfile's ENV lines set."""
    text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ")
    return dict(pair.split("=", 1) for line in re.findall("^ENV (.*)", text, re.M) for pair in shlex.split(line))


class Checkout:
    """A fresh clone's compose file and `deploy` folder, with a user's home beside them."""

    def __init__(self, folder):
        self.root, self.home = folder / "terret", folder / "home"
        self.projects = self.home / "my projects"
        shutil.copytree(ROOT / "deploy", self.root / "deploy")
        shutil.copy(ROOT / "docker-compose.yml", self.root)
        self.projects.mkdir(parents=True)
        os.chown(self.projects, PROJECTS_OWNER, -1)

    def run(self, *command):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.home)}
        return subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)

    def set_up(self):
        done = self.run("deploy/setup.sh", self.projects)
        assert done.returncode == 0, done.stderr
        return self

    def add(self, file, text):
        with (self.root / file).open("a") as opened:
            opened.write(text)

    def services(self, *options):
        done = self.run(installed(COMPOSE), *options, "config", "--format", "json")
        assert done.returncode == 0 and not done.stderr, done.stderr
        return json.loads(done.stdout.replace("$$", "$"))["services"]


def confined(command, seccomp="deploy/seccomp.json", denying=(), **orders):
    """`denying` adds rules to the profile. See confine.py for the rest."""
    profile = json.loads((ROOT / seccomp).read_text())
    profile["syscalls"] += [{"errnoRet": 1} | rule for rule in denying]
    library = Path(installed(SECCOMP)).parents[1] / "lib/libseccomp.so.2"
    script = Path(__file__).with_name("confine.py")
    return [sys.executable, "-IS", str(script), str(library), json.dumps(orders | {"seccomp": profile}), *command]
