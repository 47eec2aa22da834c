import { use } from "react";
import { SharedBy, useRead } from "../../api/queries";

/**
 * Changes whenever a step, undo or restore changes the workspace. What is costly to fetch is kept until then, while
 * this one small request is shared by all that is on show. Undefined while it loads.
 */
export function useHistoryVersion(workspaceId: string, own = true): string | undefined {
  // The log is its owner's alone.
  const enabled = !use(SharedBy) && own;
  const { data, error } = useRead("ListOperations", { workspace_id: workspaceId, limit: 1 }, { enabled });
  if (!enabled) return "shared";
  // Whatever waits for this then shows the failure itself.
  if (!data) return error ? "unknown" : undefined;
  return data.operations.map((entry) => `${entry.operation_id} ${entry.finished}`).join();
}
