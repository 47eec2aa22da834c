"""Team rules and limits on the shared stack."""

from tests.support.provider import call


class Team:
    """`admin` sets the limits. `requester` is an admin too, whom they bind like anyone else."""

    def __init__(self, admin, requester, provider, workspace):
        self.admin, self.requester, self._provider, self._workspace = admin, requester, provider, workspace

    async def rule(self, verdict, command="", **fields):
        return await self.admin.post("/v1/team-rules", verdict=verdict, command=command, **fields)

    async def limit(self, **values):
        await self.admin.post("/v1/settings", values={f"policy.{name}": text for name, text in values.items()})

    async def ask(self, command, **fields):
        """Starts a run that waits at this command. Gives the event that says so, and the request's URL."""
        self._provider.script(call("shell", command=command), "Done.")
        run = await self.requester.start(self._workspace, "A private prompt.", **fields)
        asked = await self.requester.until(run, "approval_requested")
        return asked, f"/v1/approvals/{asked['approval_id']}"

    async def clear(self):
        """Every later admin would see the rules, and the requests that needed approvers."""
        for rule in (await self.admin.get("/v1/rules", team="true"))["rules"]:
            await self.admin.request("DELETE", f"/v1/team-rules/{rule['rule_id']}")
        for run in (await self.requester.get("/v1/runs", unfinished="true"))["runs"]:
            await self.requester.post(f"/v1/runs/{run['run_id']}/cancel")
            await self.requester.finish(run, approve=None)
        for session in (await self.requester.get("/v1/sessions"))["sessions"]:
            await self.requester.request("DELETE", f"/v1/sessions/{session['session_id']}")
