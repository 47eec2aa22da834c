// How a workspace's clone, update, push or removal goes.
import { call, type Of } from "../../api/client";
import { useMay, useRead } from "../../api/queries";
import { Action, LinkButton } from "../../ui/Button";
import { visible, words } from "../../ui/format";
import { Badge } from "../../ui/Marks";
import { Problem, Spinner } from "../../ui/States";

const UNDER_WAY: Record<string, string> = { clone: "Cloning", update: "Updating", push: "Pushing", remove: "Removing" };

export function TaskBadge({ task }: { task: Of<"WorkspaceTask"> | undefined }) {
  if (task?.status === "working") return <Badge tone="accent">{UNDER_WAY[task.kind]}</Badge>;
  return task?.status === "failed" ? <Badge tone="bad">{words(task.kind)} failed</Badge> : null;
}

export default function Task({ workspaceId: workspace_id }: { workspaceId: string }) {
  const task = useRead("GetWorkspace", { workspace_id }).data?.task;
  const member = useMay("member");
  if (!task) return null;
  if (task.status !== "failed") {
    const working = task.status === "working";
    return (
      <p className="row muted" role="status">
        {working && <Spinner />}
        <span>{visible(working ? task.note || UNDER_WAY[task.kind] || "" : task.note)}</span>
      </p>
    );
  }
  const again = task.kind === "clone" ? "UpdateWorkspace" : task.kind === "remove" && "RemoveWorkspace";
  return (
    <div className="stack">
      <Problem error={`The ${task.kind === "remove" ? "removal" : task.kind} failed. ${task.note}`} />
      <div className="row wrap">
        {member && again && <Action run={() => call(again, { workspace_id })}>Try again</Action>}
        {task.note.includes("terret credentials") && (
          <LinkButton href="/workspaces/credentials">Store a token</LinkButton>
        )}
      </div>
    </div>
  );
}
