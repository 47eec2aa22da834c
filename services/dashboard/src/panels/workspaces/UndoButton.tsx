import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Redo2, Undo2 } from "lucide-react";
import type { ComponentProps } from "react";
import { call } from "../../api/client";
import type { Button } from "../../ui/Button";
import { Problem } from "../../ui/States";
import { useHistoryVersion } from "./history";
import { Restorer } from "./Restorer";

interface Props {
  workspaceId: string;
  sessionId?: string;
  runId: string;
  look?: ComponentProps<typeof Button>["look"];
}

/** Undoes a run, and then redoes it. It is not there for a run that changed nothing. */
export function UndoButton({ workspaceId, sessionId, runId, look }: Props) {
  const version = useHistoryVersion(workspaceId);
  const run = { workspace_id: workspaceId, session_id: sessionId, run_id: runId };
  const { data, error } = useQuery({
    queryKey: ["steps", runId, version],
    queryFn: ({ signal }) => call("ListOperations", { ...run, limit: 500 }, signal),
    enabled: version !== undefined,
    meta: { fixed: true },
    placeholderData: keepPreviousData,
  });
  const steps = data?.operations.filter((step) => step.run_id === runId && step.files > 0);
  if (!steps?.length) return <Problem error={error} />;
  const undone = steps.every((step) => step.undone);
  return (
    <Restorer
      look={look}
      icon={undone ? Redo2 : Undo2}
      run={(skip_conflicts) => call(undone ? "Redo" : "Undo", { ...run, skip_conflicts })}
    >
      {undone ? "Redo" : "Undo"}
    </Restorer>
  );
}
