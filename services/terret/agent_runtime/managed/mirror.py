"""A workspace's mirror: a bare repository of Terret's own, which no command can see or change.

Git that has a credential or the network sees only this. The workspace's own `.git`, whose settings could send a
token elsewhere or run a program, trades commits with the mirror offline.
"""

import re
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from terret.agent_runtime.managed import git
from terret.agent_runtime.managed.credentials import Login
from terret.agent_runtime.managed.names import Remote
from terret.agent_runtime.workspace import process
from terret.agent_runtime.workspace.layout import Layout
from terret.foundation import live_settings, outbound
from terret.foundation.errors import Kind, TerretError

IN_SANDBOX = "/run/mirror"
_CERTIFICATES = "/run/certificates.pem"
_NEEDS_LOGIN = re.compile(r"could not read Username|Authentication failed|returned (error: )?40[13]")

# Only one task has it at a time, so a lock or half a pack was left by one that was killed.
_FETCH = """
git init -q --bare --template= .
rm -f objects/pack/tmp_* *.lock
find refs -name '*.lock' -exec rm -f {} +
git fetch --progress --prune --no-write-fetch-head -- "$1" '+refs/heads/*:refs/heads/*' '+refs/tags/*:refs/tags/*'
"""


def mirror_of(root: Path) -> Path:
    return root.with_name(".mirror")


async def check_reachable(remote: Remote) -> list[outbound.Address]:
    allowed = live_settings.current().workspaces.internal_hosts
    return await outbound.resolve(remote.host.name, remote.host.port, allowed, "workspaces.internal_hosts")


@dataclass(frozen=True)
class Mirror:
    folder: Path
    remote: Remote
    login: Login | None
    report: Callable[[str], None]

    async def fetch(self) -> dict[str, str]:
        """Gives the commit of each of the host's branches."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        await self._online(_FETCH, show=self._show)
        listing = "git for-each-ref --format='%(refname:lstrip=2) %(objectname)' refs/heads"
        lines = git.printed(await git.run(self._layout(), IN_SANDBOX, listing)).split("\n")
        return dict(line.rsplit(" ", 1) for line in lines if line)

    async def default_branch(self) -> str:
        done = await self._online('git ls-remote --symref -- "$1" HEAD')
        found = re.match(r"ref: refs/heads/(\S+)\tHEAD", done.output.text())
        return found[1] if found else ""

    async def push(self, pack: Path, commit: str, branch: str) -> None:
        """`pack` has what the mirror lacks of the commit."""
        layout = self._layout()
        layout.place(str(pack), "/run/pack")
        git.printed(await git.run(layout, IN_SANDBOX, "git index-pack --strict --stdin </run/pack"))
        script = 'git push --progress -- "$1" "$2:refs/heads/$3"; git update-ref "refs/heads/$3" "$2"'
        await self._online(script, commit, branch, show=self._show)

    def _layout(self) -> Layout:
        layout = Layout()
        layout.place(str(self.folder), IN_SANDBOX, writable=True)
        return layout

    async def _show(self, text: str) -> None:
        """Only git's own count is passed on, and nothing that the host says."""
        if found := re.findall(r"(?:Receiving objects|Resolving deltas|Writing objects): +\d+%", text):
            self.report(" ".join(found[-1].split()))

    async def _online(
        self, script: str, *arguments: str, show: Callable[[str], Awaitable[None]] | None = None
    ) -> process.Exit:
        host, layout = self.remote.host, self._layout()
        settings = {
            "protocol.https.allow": "always",
            "http.followRedirects": "false",
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": "120",
        }
        addresses = [f"[{each}]" if each.version == 6 else str(each) for each in await check_reachable(self.remote)]
        if not host.name.startswith("["):
            settings["http.curloptResolve"] = f"{host.name}:{host.port}:{','.join(addresses)}"
        if self.login:
            settings[f"http.https://{host}/.extraHeader"] = f"Authorization: Basic {self.login.basic}"
        if extra := live_settings.current().workspaces.ca_file:
            layout.place(str(self._certificates(extra)), _CERTIFICATES)
            settings["http.sslCAInfo"] = _CERTIFICATES
        arguments = (str(self.remote), *arguments)
        done = await git.run(layout, IN_SANDBOX, script, arguments, settings, network=True, show=show)
        if done.code:
            raise self._explained(git.GitFailed(done, self.login.blanked if self.login else str))
        return done

    def _certificates(self, extra: str) -> Path:
        """Git takes one file, in place of the system's."""
        try:
            parts = [Path(file).read_bytes() for file in (ssl.get_default_verify_paths().cafile, extra) if file]
        except OSError as error:
            raise TerretError(Kind.CONFLICT, f"workspaces.ca_file cannot be read: {error.strerror}.") from None
        (joined := self.folder / "certificates.pem").write_bytes(b"\n".join(parts))
        return joined

    def _explained(self, error: TerretError) -> TerretError:
        host, said = self.remote.host, error.message
        if _NEEDS_LOGIN.search(said):
            refusal = "refused your token. Store one that may do this" if self.login else "needs a token. Store yours"
            said = f"{host} {refusal} with `terret credentials add {host}`, and check the URL."
        elif re.search(r"returned (error: )?30\d", said):
            said = f"{host} redirects elsewhere, which is not followed. Give the present URL, with .git at its end."
        elif re.search(r"\[rejected\].*\((fetch first|non-fast-forward)\)", said):
            said = "The branch has commits that the workspace lacks. Update the workspace, or push to a new branch."
        elif "certificate" in said:
            said += "\nFor a private authority, an admin can set workspaces.ca_file."
        return TerretError(Kind.CONFLICT, said)
