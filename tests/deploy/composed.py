"""The compose file's services as plain processes. Only addresses, paths and the Qdrant URL differ."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from terret.foundation import paths, wiring
from terret.foundation.following import looks
from terret.launcher import programs
from terret.launcher.ports import Ports
from tests.deploy.support import confined, image_variables, installed


class Composed:
    """Replica `n` of each service has the address 127.0.0.(n + 1), and the service's name has those that are up."""

    def __init__(self, checkout, folder, postgres_url, names, name_server):
        self.services, self.folder, self.names = checkout.services("--profile", "backup"), folder, names
        self._postgres_url, self._name_server = postgres_url, name_server
        self._running = {}
        with Ports() as ports:
            self.ports = {name: ports.reserve() for name in (*wiring.SERVICES, "http", "redis", "nats", "monitor")}
        (folder / "bin").mkdir()
        valkey = Path(installed(programs.VALKEY))
        for name, program in {
            "redis-server": valkey,
            "redis-cli": valkey.with_name("valkey-cli"),
            "nats-server": installed(programs.NATS),
        }.items():
            (folder / "bin" / name).symlink_to(program)

    def close(self):
        for key in list(self._running):
            self.kill(*key)

    def url(self, replica):
        return f"http://127.0.0.{replica + 1}:{self.ports['http']}"

    def _place(self, name, replica, path):
        """Where a container's path is on this machine: in what is mounted there, or else in a folder of its own."""
        for mount in self.services[name].get("volumes", []):
            if f"{path}/".startswith(f"{mount['target']}/"):
                return str(self.folder / mount["source"]) + path.removeprefix(mount["target"])
        return f"{self.folder}/{name}-{replica}{path}"

    def environment(self, name, replica=0):
        given, host = image_variables() | self.services[name]["environment"], f"127.0.0.{replica + 1}"
        moved = {each: self._place(name, replica, value) for each, value in given.items() if value.startswith("/")}
        moved |= {
            "PATH": os.pathsep.join(
                [
                    f"{self.folder}/bin",
                    os.path.dirname(sys.executable),
                    str(programs.tools_folder()),
                    os.environ["PATH"],
                ]
            ),
            "TERRET_CACHE": str(paths.cache()),
            "TERRET_QDRANT_URL": "",
            "TERRET_URL": self.url(0),
            wiring.POSTGRES_URL: self._postgres_url,
            wiring.HTTP_ADDRESS: f"{host}:{self.ports['http']}",
        }
        for store, variable in ("redis", wiring.REDIS_URL), ("nats", wiring.NATS_URL):
            moved[variable] = re.sub("@.*", f"@127.0.0.1:{self.ports[store]}", given.get(variable, ""))
        for service in wiring.SERVICES:
            where = given.get(variable := wiring.address_variable(service), "").partition(":")[0]
            where = host if where == "0.0.0.0" else f"dns://{self._name_server}/{where}"
            moved[variable] = f"{where}:{self.ports[service]}"
        return {variable: moved.get(variable, value) for variable, value in given.items()}

    def _moved(self, name, replica, command):
        ports = self.ports
        for theirs, ours in {
            "/tmp/": self._place(name, replica, "/tmp/"),
            "--port 6379": f"--bind 127.0.0.1 --port {ports['redis']}",
            "-p 6379": f"-p {ports['redis']}",
            "--port 4222 --http_port 8222": f"--addr 127.0.0.1 --port {ports['nats']} --http_port {ports['monitor']}",
        }.items():
            command = [word.replace(theirs, ours) for word in command]
        return command

    def start(self, name, replica=0):
        service, environment = self.services[name], self.environment(name, replica)
        for folder in self._place(name, replica, "/tmp"), environment["HOME"]:
            os.makedirs(folder, exist_ok=True)
        command = self._moved(name, replica, service["command"])
        for option in service["security_opt"]:
            if option.startswith("seccomp="):
                command = confined(command, option.removeprefix("seccomp="))
        with (self.folder / f"{name}-{replica}.log").open("ab") as log:
            self._running[name, replica] = subprocess.Popen(
                command, env=environment, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
        self.names[name] = [*self.names.get(name, []), f"127.0.0.{replica + 1}"]
        return self._running[name, replica]

    def kill(self, name, replica=0):
        self.names[name].remove(f"127.0.0.{replica + 1}")
        process = self._running.pop((name, replica))
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def log(self, name, replica=0):
        return (self.folder / f"{name}-{replica}.log").read_text()

    def errors(self):
        lines = (line for file in self.folder.glob("*.log") for line in file.read_text().splitlines())
        return [line for line in lines if line.startswith("{") and json.loads(line)["level"] == "error"]

    def is_healthy(self, name, replica=0):
        kind, script = self._moved(name, replica, self.services[name]["healthcheck"]["test"])
        assert kind == "CMD-SHELL"
        check = subprocess.run(["sh", "-c", script], env=self.environment(name, replica), capture_output=True)
        return check.returncode == 0

    async def healthy(self, name, replica=0):
        async for _ in looks():
            assert self._running[name, replica].poll() is None, self.log(name, replica)
            if self.is_healthy(name, replica):
                return

    def exec(self, name, *command):
        done = subprocess.run(command, env=self.environment(name), cwd="/", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()
