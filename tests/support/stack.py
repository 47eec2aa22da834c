"""A real stack in a home of its own, driven through the `terret` command."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

TERRET = str(Path(sys.executable).with_name("terret"))
LAB_KEY = "sk-lab-0123456789abcdef"
OIDC_SECRET = "oidc-0123456789abcdef0123456789abcdef"
RESEARCH_KEYS = {
    name: f"k-{name.lower()}" for name in ("OPENALEX_API_KEY", "SEMANTIC_SCHOLAR_API_KEY", "TAVILY_API_KEY")
}
CHANNEL_SECRETS = {
    "TERRET_ZENODO_TOKEN": "zenodo-0123456789abcdef",
    "TERRET_GITHUB_TOKEN": "github-0123456789abcdef",
    "TERRET_MASTODON_TOKEN": "mastodon-0123456789abcdef",
    "TERRET_BLUESKY_PASSWORD": "abcd-efgh-ijkl-mnop",
    "TERRET_DISCORD_WEBHOOK": "http://127.0.0.1/api/webhooks/1234567890/discord-0123456789abcdef",
}


def lab_config(provider):
    """Settings for the scripted provider. `lab/coder` is the default model."""
    return f"""
[routing]
model = "lab/coder"

[memory]
# Otherwise tests that give one reason for their denials would find a proposal among their approvals.
propose_after = 0

[skills]
# Otherwise a draft could take a reply from another test's script.
mining_daily_usd = 0.0

[[providers]]
name = "lab"
dialect = "openai-chat"
base_url = "{provider.url}"
api_key_env = "LAB_KEY"
locality = "local"
# Tests make these models fail on purpose.
overlay = false

[[providers.models]]
id = "coder"
context = 200000
tools = true
input_price = 1.0
output_price = 10.0

[[providers.models]]
id = "narrow"
context = 8000
tools = true

[[providers.models]]
id = "vast"
context = 2000000
tools = true

[[providers.models]]
id = "plain"
context = 8000
tools = false

[[providers]]
name = "far"
overlay = false
dialect = "openai-chat"
base_url = "{provider.url}"

[[providers.models]]
id = "big"
context = 200000
tools = true
"""


@contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


class Stack:
    """`config` is added to settings that already hold a [gateway] table."""

    def __init__(self, home, config, env=None):
        self.home = Path(home)
        self._elsewhere = self.home.with_name("elsewhere")
        for folder in self.home, self._elsewhere:
            folder.mkdir(parents=True, exist_ok=True)
        (self.home / "config.toml").write_text(f"[gateway]\nport = 0\n{config}")
        inherited = {name: value for name, value in os.environ.items() if name not in ("TERRET_URL", "TERRET_TOKEN")}
        own = {"TERRET_HOME": str(self.home), "LAB_KEY": LAB_KEY, "TERRET_OIDC_CLIENT_SECRET": OIDC_SECRET}
        # Whatever a test writes to the settings, research reaches only the servers in research.internal_hosts.
        own["TERRET_RESEARCH_REACH"] = "internal"
        # On a busy machine, a first turn would otherwise go on without a healthy server's tools.
        own["TERRET_MCP_WAIT_SECONDS"] = "60"
        own |= RESEARCH_KEYS | CHANNEL_SECRETS
        self.env = inherited | own | (env or {})

    def __enter__(self):
        try:
            self.up()
        except BaseException:
            self.down()
            raise
        return self

    def __exit__(self, *_):
        self.down()

    def up(self):
        self.terret("up", "--detach", timeout=900)
        self.url = self._state()["url"]
        self.token = (self.home / "token").read_text().strip()

    def down(self):
        self.terret("down")

    def status(self):
        return json.loads(self.terret("status", "--json").stdout)

    def pid(self, service):
        return self.pids(service)[0]

    def pids(self, name):
        """Of each replica of a service or server."""
        state = self._state()
        return [entry["pid"] for entry in state["services"] + state["servers"] if entry["name"] == name]

    def _state(self):
        """Quicker than the command."""
        return json.loads((self.home / "run" / "state.json").read_text())

    def holder(self, run):
        """The pid of the worker that claimed this run last."""
        lines = (self.home / "logs" / "agent-runtime.log").read_text().splitlines()
        return json.loads(next(line for line in reversed(lines) if run["run_id"] in line and "claimed" in line))["pid"]

    def terret(self, *arguments, check=True, input="", cwd=None, env=None, timeout=100):
        done = subprocess.run(
            [TERRET, *map(str, arguments)],
            input=input,
            cwd=cwd or self._elsewhere,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or done.returncode == 0, f"terret {arguments[0]} failed:\n{done.stdout}\n{done.stderr}"
        return done

    def wiring(self):
        """The addresses and secrets that the services were given."""
        return json.loads((self.home / "run" / "wiring.json").read_text())
