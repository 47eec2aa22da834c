"""A short, seeded form of `make fuzz`."""

from terret.launcher.ports import Ports
from terret.v1.options_pb2 import EFFECT_READS, ROLE_ADMIN
from tests.fuzz.aim import Aim


async def test_no_request_gets_a_500(add_user, provider, workspace):
    # schemathesis takes a second to import, which each process that only collects this file would pay.
    from tests.fuzz.fuzzer import Fuzzer

    admin, member = await add_user("admin"), await add_user("member")
    with Ports() as ports:
        fuzzer = Fuzzer(admin, provider, Aim(workspace, provider.url, ports.reserve(), member.name), seed=1)
        await fuzzer.furnish()
        try:
            for rpc, operation in await fuzzer.operations():
                # Later tests share this server, so only `make fuzz` changes it as an admin.
                changes_server = rpc.action.role == ROLE_ADMIN and rpc.action.effect != EFFECT_READS
                await fuzzer.probe(rpc, operation, member if changes_server else admin, cases=2, edges=1)
        finally:
            await fuzzer.settle()

    assert not fuzzer.faults, "\n".join(fuzzer.faults)
    assert fuzzer.statuses[200] > fuzzer.statuses.total() / 5, "too few requests got through to mean anything"
    assert not fuzzer.statuses[401]
