"""Sets hooks up in a workspace."""

import json


def configure(workspace, file=".claude/settings.json", **events):
    """Each event has a matcher and a command, or a whole hook."""
    hooks = {
        event: [
            {"matcher": matcher, "hooks": [{"type": "command", "command": hook} if isinstance(hook, str) else hook]}
        ]
        for event, (matcher, hook) in events.items()
    }
    (workspace / file).parent.mkdir(exist_ok=True)
    (workspace / file).write_text("\ufeff" + json.dumps({"hooks": hooks}, indent=1).replace("\n", "\r\n"))


async def trust(user, workspace):
    workspace_id = (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    listed = await user.get("/v1/hooks", workspace_id=workspace_id)
    await user.post(f"/v1/workspaces/{workspace_id}/hooks/trust", digest=listed["digest"])
    return workspace_id


def told(events):
    return "\n".join(event["text"] for event in events if event["type"] in ("notice", "hook_ran"))
