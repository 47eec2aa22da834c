"""Many agents on one repository, with a worker killed under them."""

import pytest

from tests.support.swarm import Swarm, swarm_config


@pytest.mark.slow
@pytest.mark.timeout(700)
async def test_eight_agents_finish_forty_overlapping_tasks_and_lose_no_edit(
    stack, user, provider, workspace, config_file
):
    config_file.write_text(config_file.read_text() + swarm_config())
    assert len(stack.pids("agent-runtime")) == 2
    swarm = await Swarm(stack, user, provider, workspace, kill=True, together=4).run()
    print(swarm.steps, f"{swarm.most_running} running at most")

    swarm.assert_nothing_lost()
    assert swarm.killed and swarm.killed not in stack.pids("agent-runtime")
    assert 4 <= swarm.most_running <= 8 and swarm.most_under_way <= 8
    assert len({task["agent"] for task in swarm.tasks}) == 8
    assert swarm.steps["merged"] == 40 and swarm.steps["conflict"] and swarm.steps["check_failed"]
