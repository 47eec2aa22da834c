"""An admin with a candidate that passes the gate, two approvers, and channels to publish on."""

from contextlib import asynccontextmanager

from tests.support.channels import serve_channels
from tests.support.findings import candidate, planted_model, probe_well
from tests.support.offers import eventually


class Press:
    def __init__(self, admin, approvers, channels, model, config_file):
        self.admin, self.approvers, self.channels, self.model = admin, approvers, channels, model
        self._file, self._original = config_file, config_file.read_text()

    def configure(self, **changes):
        self._file.write_text(f"{self._original}\n[atlas]\n{self.channels.settings(**changes)}")

    async def new_edition(self, **front):
        self.edition = await candidate(self.admin, self.model, **front)
        self.path = f"/v1/atlas/editions/{self.edition['edition_id']}"

    async def ask(self, *channels, **more):
        return await self.admin.post(f"{self.path}/publish", channels=channels, **{"send": True} | more)

    async def approve(self, asked, *who, expect=200):
        for approver in who or self.approvers:
            answer = await approver.post(f"/v1/approvals/{asked['approval_id']}/approve", expect=expect)
        return answer

    async def publish(self, *channels, **more):
        await self.approve(await self.ask(*channels, **more))
        return await self.at_rest()

    async def deliveries(self):
        page = await self.approvers[0].get("/v1/atlas/deliveries", edition_id=self.edition["edition_id"])
        return {each["channel"]: each for each in reversed(page["deliveries"])}

    async def at_rest(self):
        """The deliveries by channel, once none is due to be tried."""

        async def look():
            found = await self.deliveries()
            busy = [each for each in found.values() if each["status"] == "sending" or each.get("next_try_at")]
            return not busy and found

        return await eventually(look)

    async def settle(self, delivery, outcome, **more):
        return await self.admin.post(f"/v1/atlas/deliveries/{delivery['delivery_id']}/settle", outcome=outcome, **more)


def statuses(deliveries):
    return {channel: each["status"] for channel, each in deliveries.items()}


@asynccontextmanager
async def open_press(add_user, config_file, models):
    """`models` keeps the model that was probed, for the next test on this stack."""
    admin, *approvers = [await add_user(role) for role in ("admin", "approver", "approver")]
    if not models:
        async with planted_model(config_file) as model:
            await probe_well(admin, model)
        models.append(model)
    async with serve_channels() as channels:
        press = Press(admin, approvers, channels, models[0], config_file)
        press.configure()
        await press.new_edition()
        try:
            yield press
        finally:
            # Every approver on the stack would see a request that was left waiting.
            for each in (await approvers[0].get("/v1/approvals", kind="publication"))["approvals"]:
                async with approvers[0].http.post(f"/v1/approvals/{each['approval_id']}/deny", json={}):
                    pass
