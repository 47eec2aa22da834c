// Reading a workspace costs too much to repeat at all news, so it is read again only when its files may have changed.
import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { call, type Of, type Reply, type Request, type Rpc } from "../../api/client";
import { useLive } from "../../api/live";
import { queries } from "../../api/queries";
import { useHistoryVersion } from "./history";

/** A view that is opened again after this long reads again. */
export const FROM_DISK = { meta: { fixed: true }, staleTime: 2_000 };

export function useDisk<R extends Rpc>(rpc: R, request: Request<R> & { workspace_id: string }, enabled = true) {
  return useQuery<Reply<R>>({
    ...FROM_DISK,
    queryKey: ["disk", request.workspace_id, rpc, request],
    queryFn: ({ signal }) => call(rpc, request, signal),
    enabled,
  });
}

export function readAgain(workspaceId: string) {
  return queries.invalidateQueries({ queryKey: ["disk", workspaceId] });
}

/** Reads again after a step or an undo, at the end of a run, check or task, and when the user is back from their editor. */
export function useFollowDisk(workspaceId: string, workspace: Of<"WorkspaceSummary"> | undefined) {
  const history = useHistoryVersion(workspaceId, workspace?.shared_by === "");
  const checkStatus = workspace?.check_status;
  const task = workspace?.task && workspace.task.status !== "working" ? workspace.task.note : "";
  const runs = useLive(({ runs }) => runs.filter((run) => run.workspace_id === workspaceId && run.finished_at).length);
  const news = history === undefined || checkStatus === undefined ? "" : `${history} ${runs} ${checkStatus} ${task}`;
  useEffect(() => {
    const again = () => void readAgain(workspaceId);
    addEventListener("focus", again);
    return () => {
      removeEventListener("focus", again);
      if (news) again();
    };
  }, [workspaceId, news]);
}
