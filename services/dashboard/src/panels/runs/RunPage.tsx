import { CircleStop, Lock, MessageSquare, RotateCw, ThumbsDown, ThumbsUp } from "lucide-react";
import { useState } from "react";
import { Redirect } from "wouter";
import { ApiError, call, type Of } from "../../api/client";
import { SharedBy, useMay, useRead } from "../../api/queries";
import { useBeside } from "../../shell/layout";
import { Action, Button, LinkButton } from "../../ui/Button";
import { count } from "../../ui/format";
import { Badge, RunStatus, Time } from "../../ui/Marks";
import { Page } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { Asks } from "../approvals/Asks";
import { ShareButton } from "../shared/ShareButton";
import { AgentTree, useTree } from "../tasks/AgentTree";
import { Shared } from "../tasks/Messages";
import { Changes } from "../workspaces/Changes";
import { UndoButton } from "../workspaces/UndoButton";
import { Downloads } from "./Downloads";
import style from "./Run.module.css";
import { RunAgain } from "./RunAgain";
import { Sent } from "./Sent";
import { Timeline } from "./Timeline";
import { useSteps } from "./useSteps";
import { lastName, titleOf } from "./wording";

type Run = Of<"Run">;

interface Place {
  tab?: string;
  stepId?: string;
}

const PARENT = ["/runs", "Runs"] as const;
const SHARED = ["/runs?whose=shared", "Shared runs"] as const;
const CANCELLING = {
  title: "Stop this run?",
  detail: "Its model call and its commands end now. What it has changed stays, and can be undone.",
  verb: "Stop the run",
};

export function RunPage({ runId, ...place }: Place & { runId: string }) {
  const query = useRead("GetRun", { run_id: runId });
  // What was on show goes once the run is deleted, or no longer shared.
  const run = query.error instanceof ApiError && query.error.kind === "not_found" ? undefined : query.data;
  const url = `/runs/${runId}`;
  const tree = useTree({ run_id: runId }, !!run && !run.shared_by).data;
  const team = (tree?.length ?? 0) > 1 || (!!run?.label && !run.shared_by);
  const changed = run?.changed_files.length;
  return (
    <SharedBy value={run?.shared_by ?? ""}>
      <Page
        title={run ? titleOf(run) : "Run"}
        parent={run?.shared_by ? SHARED : PARENT}
        actions={run && run.kind !== "trial" && <ShareButton kind="run" id={runId} />}
        tabs={
          run && [
            [url, "Timeline"],
            ...(run.workspace
              ? [[`${url}/changes`, <>Changes {!!changed && <Badge>{count(changed)}</Badge>}</>] as const]
              : []),
            ...(team ? [[`${url}/agents`, "Agents"] as const] : []),
            ...(run.shared_by ? [] : [[`${url}/sent`, "Sent"] as const]),
            [`${url}/downloads`, "Downloads"],
          ]
        }
        fill={!!run && (!place.tab || place.tab === "steps")}
      >
        <Loaded query={{ ...query, data: run }}>{(run) => <Tab run={run} {...place} />}</Loaded>
      </Page>
    </SharedBy>
  );
}

function Tab({ run, tab = "steps", stepId }: Place & { run: Run }) {
  const query = useSteps(run);
  switch (tab) {
    case "steps":
      return (
        <>
          <Toolbar run={run} />
          <Loaded query={query}>{(steps) => <Timeline run={run} steps={steps} stepId={stepId} />}</Loaded>
        </>
      );
    case "changes":
      return (
        <div className="stack">
          <div className={style.undo}>
            {!run.shared_by && (
              <UndoButton workspaceId={run.workspace_id} sessionId={run.session_id} runId={run.run_id} />
            )}
          </div>
          <Changes workspaceId={run.workspace_id} runId={run.run_id} progress={run.last_seq} />
        </div>
      );
    case "agents":
      return (
        <>
          <Asks of={{ run_id: run.run_id }} />
          <AgentTree of={{ run_id: run.run_id }} />
          <Shared team={{ run_id: run.run_id }} closed={!!run.finished_at} />
        </>
      );
    case "sent":
      if (run.shared_by) return <Redirect to={`/runs/${run.run_id}`} replace />;
      return <Loaded query={query}>{(steps) => <Sent runId={run.run_id} steps={steps} />}</Loaded>;
    case "downloads":
      return <Loaded query={query}>{(steps) => <Downloads run={run} steps={steps.list()} />}</Loaded>;
    default:
      return <Redirect to={`/runs/${run.run_id}`} replace />;
  }
}

function Toolbar({ run }: { run: Run }) {
  const [asking, setAsking] = useState(false);
  const { run_id, finished_at } = run;
  const may = useMay("member");
  const besideItsChat = useBeside(({ sessionId }) => sessionId === run.session_id);
  const turn = run.kind === "turn";
  const rate = (rating: Run["rating"]) => ({
    "aria-pressed": run.rating === rating,
    run: () => call("RateRun", { run_id, rating: run.rating === rating ? "" : rating }),
  });
  return (
    <div className={style.toolbar}>
      <div className={style.about}>
        <span role="status">
          <RunStatus status={run.status} />
        </span>
        <span className="muted clip">
          {run.workspace && `${lastName(run.workspace)} · `}
          <Time at={run.created_at} />
        </span>
        {run.local_only && (
          <Badge>
            <Lock /> Local only
          </Badge>
        )}
      </div>
      <div className="row wrap">
        {may && turn && finished_at && !run.copied && (
          <>
            <Action icon={ThumbsUp} label="Good answer" {...rate("good")} />
            <Action icon={ThumbsDown} label="Bad answer" {...rate("bad")} />
          </>
        )}
        {may && !finished_at && (
          <Action icon={CircleStop} ask={CANCELLING} run={() => call("CancelRun", { run_id })}>
            Cancel
          </Action>
        )}
        {may && turn && (
          <Button icon={RotateCw} onClick={() => setAsking(true)}>
            Run again
          </Button>
        )}
        {!besideItsChat && !run.shared_alone && (
          <LinkButton icon={MessageSquare} href={`/chat/${run.session_id}`}>
            Open chat
          </LinkButton>
        )}
      </div>
      {asking && <RunAgain run={run} onClose={() => setAsking(false)} />}
    </div>
  );
}
