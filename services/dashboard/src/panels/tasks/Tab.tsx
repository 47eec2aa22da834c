// The frame of the panel's tabs, which keep to one workspace or show all.
import type { ReactNode } from "react";
import { useSearchParams } from "wouter";
import { useRead } from "../../api/queries";
import { useWorkspace } from "../../shell/layout";
import { Badge } from "../../ui/Marks";
import { Page } from "../../ui/Page";
import { Place } from "../memory/parts";

export function Tab({ actions, children }: { actions?: ReactNode; children: ReactNode }) {
  const chosen = useSearchParams()[0].get("workspace");
  const query = chosen === null ? "" : `?${new URLSearchParams({ workspace: chosen })}`;
  const conflicts = useRead("ListConflicts", { workspace_id: useWorkspace(), limit: 500 }).data?.conflicts ?? [];
  const open = conflicts.filter((conflict) => !conflict.agent_at_work).length;
  return (
    <Page
      title="Tasks"
      actions={actions}
      tabs={[
        [`/tasks${query}`, "Board"],
        [`/tasks/claims${query}`, "Claims"],
        [`/tasks/conflicts${query}`, <>Conflicts {open > 0 && <Badge tone="warn">{open}</Badge>}</>],
        [`/tasks/messages${query}`, "Messages"],
        [`/tasks/agents${query}`, "Agents"],
      ]}
    >
      {children}
    </Page>
  );
}

export function useSetParameter(): (name: string, value: string) => void {
  const [, set] = useSearchParams();
  return (name, value) => set((now) => ({ ...Object.fromEntries(now), [name]: value }), { replace: true });
}

export function WorkspaceFilter({ none = "All workspaces" }: { none?: string }) {
  const set = useSetParameter();
  return <Place label="Workspace" none={none} value={useWorkspace()} onChange={(id) => set("workspace", id)} />;
}
