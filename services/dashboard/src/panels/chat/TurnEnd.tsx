// What ends a turn: its outcome, the files that it changed, which model answered and at what cost, and what to do next.
import { useMutation } from "@tanstack/react-query";
import clsx from "clsx";
import {
  CircleAlert,
  CircleSlash,
  FileDiff,
  GitFork,
  ListTree,
  RotateCw,
  ScrollText,
  ThumbsDown,
  ThumbsUp,
} from "lucide-react";
import { lazy, Suspense, use } from "react";
import { useLocation } from "wouter";
import { call, type Of } from "../../api/client";
import { useLive } from "../../api/live";
import { useBarredModes, useMay, useRead } from "../../api/queries";
import { Action, Button, CopyButton } from "../../ui/Button";
import { cost, count, duration, plural } from "../../ui/format";
import { Ticks } from "../../ui/Marks";
import { Popover } from "../../ui/Menu";
import { Loaded, Loading, Problem } from "../../ui/States";
import { Changes } from "../workspaces/Changes";
import { UndoButton } from "../workspaces/UndoButton";
import { settingsOf, useDraftStore } from "./draft";
import { OpenLog, useFold, useLog } from "./log";
import { BesideLink, FoldLine, useShowBeside } from "./parts";
import style from "./Row.module.css";
import type { RowOf, Turn } from "./rows";

const ChoiceView = lazy(async () => ({ default: (await import("../models/ChoiceView")).ChoiceView }));

const PLAN_ACCEPTED = "I accept the plan. Carry it out.";
const NAMED_FILES = 3;

export function TurnEnd({ row: { key, runId, turn, finished, at } }: { row: RowOf<"end"> }) {
  const stored = useLog(({ runs }) => runs.get(runId)) as Of<"Run">;
  const run = useLive(({ runs }) => runs.find((each) => each.run_id === runId)) ?? stored;
  const last = useLog(({ latest }) => latest?.run_id === runId);
  const may = useMay("member");
  const show = useShowBeside();
  const model = turn.routes.at(-1)?.model ?? run.model;
  const { input_tokens, output_tokens, status } = finished;
  const took = at && turn.startedAt && duration(Date.parse(at) - Date.parse(turn.startedAt));
  return (
    <div className={style.end}>
      {status === "failed" && (
        <div className={clsx(style.failure, turn.abstained && style.abstained)}>
          <CircleAlert />
          <span className={style.words}>
            <strong>{turn.abstained ? "No answer." : "The run failed."}</strong> <Ticks text={finished.error} />
          </span>
        </div>
      )}
      {status === "cancelled" && (
        <div className={clsx(style.line, style.warning)}>
          <CircleSlash /> Stopped
        </div>
      )}
      {status === "completed" && run.kind === "reset" && (
        <div className={style.line}>Reset: the model remembers nothing from before this.</div>
      )}
      {status === "completed" && run.research && !run.shared_by && !run.copied && (
        <BesideLink href={`/research/reports/${runId}`} className={style.line}>
          <ScrollText /> Open the report, with its references
        </BesideLink>
      )}
      {finished.changed_files.length > 0 && <Changed fold={key} run={run} files={finished.changed_files} />}
      {run.kind === "turn" && (
        <div className={style.facts}>
          <div className={style.used}>
            {model && (
              <Popover
                label={`Why ${model}`}
                button={
                  <button type="button" className={clsx("clip", style.model)} aria-label={`Why ${model}`}>
                    {model}
                  </button>
                }
              >
                <Suspense fallback={<Loading />}>
                  <Why runId={runId} turn={turn} />
                </Suspense>
              </Popover>
            )}
            <span>
              {finished.estimated && "about "}
              {count(input_tokens)} in, {count(output_tokens)} out
            </span>
            <span>{cost(finished)}</span>
            {took && <span>{took}</span>}
          </div>
          <div className={style.controls}>
            {turn.answer && <CopyButton text={turn.answer} label="Copy the reply" />}
            {may && !run.copied && <Rating run={run} />}
            {may && last && <Retry runId={runId} />}
            {may && <Fork run={run} />}
            <Button icon={ListTree} label="Show the run" onClick={() => show(`/runs/${runId}`)} />
          </div>
        </div>
      )}
      {may && last && run.kind === "turn" && run.mode === "plan" && status === "completed" && <PlanOffer run={run} />}
    </div>
  );
}

function Changed({ fold, run, files }: { fold: string; run: Of<"Run">; files: string[] }) {
  const [open, toggle] = useFold(fold);
  const ids = { workspaceId: run.workspace_id, runId: run.run_id };
  return (
    <fieldset className={style.changed} aria-label="Changed files">
      <div className={style.changedHead}>
        <FoldLine open={open} onClick={toggle} className={style.call}>
          <FileDiff />
          <strong>Changed {plural(files.length, "file")}</strong>{" "}
          <code className="clip">
            {files.slice(0, NAMED_FILES).join(", ")}
            {files.length > NAMED_FILES && ", …"}
          </code>
        </FoldLine>
        {!run.copied && !run.shared_by && (
          <>
            <BesideLink href={`/workspaces/${run.workspace_id}/changes?run=${run.run_id}`} className={style.review}>
              Review
            </BesideLink>
            <UndoButton {...ids} sessionId={run.session_id} />
          </>
        )}
      </div>
      {open && (
        <div className={style.changedBody}>
          {run.copied ? (
            <p className="muted">The chat that this one was forked from has the diff of {files.join(", ")}.</p>
          ) : (
            <Changes {...ids} />
          )}
        </div>
      )}
    </fieldset>
  );
}

function Why({ runId, turn }: { runId: string; turn: Turn }) {
  const route = turn.routes.at(-1);
  // A long run's choice may be on a page that has not been read.
  const start = useRead("ReadLog", { run_id: runId }, { fixed: true, enabled: !route });
  const explain = (chosen?: Of<"RouteChosen">) =>
    chosen?.choice ? <ChoiceView choice={chosen.choice} /> : <p>{chosen?.reason ?? "This run chose no model."}</p>;
  return (
    <div className={style.why}>
      {route ? (
        explain(route)
      ) : (
        <Loaded query={start}>
          {({ events }) => explain(events.findLast((event) => event.type === "route_chosen"))}
        </Loaded>
      )}
    </div>
  );
}

function Rating({ run }: { run: Of<"Run"> }) {
  const rate = useMutation({
    mutationFn: (rating: Of<"Run">["rating"]) => call("RateRun", { run_id: run.run_id, rating }),
  });
  const button = (rating: "good" | "bad") => ({
    "aria-pressed": run.rating === rating,
    onClick: () => rate.mutate(run.rating === rating ? "" : rating),
  });
  return (
    <>
      <Button icon={ThumbsUp} label="Good answer" {...button("good")} />
      <Button icon={ThumbsDown} label="Bad answer" {...button("bad")} />
      <Problem error={rate.error} />
    </>
  );
}

function Retry({ runId }: { runId: string }) {
  const log = use(OpenLog);
  const draft = useDraftStore(log.sessionId);
  async function retry() {
    const chosen = settingsOf(draft.getState());
    const again = {
      ...chosen,
      mode: chosen.mode || "ask",
      run_id: runId,
      same_session: true,
      forget_choice: true,
    } as const;
    await call("RunAgain", { ...again, idempotency_key: `again ${runId}` });
    log.showEnd();
  }
  return <Action icon={RotateCw} label="Retry" run={retry} />;
}

function Fork({ run: { session_id, run_id } }: { run: Of<"Run"> }) {
  const [, go] = useLocation();
  const fork = async () => go(`/chat/${(await call("ForkSession", { session_id, run_id })).session_id}`);
  return <Action icon={GitFork} label="Fork from here" run={fork} />;
}

function PlanOffer({ run: { session_id, run_id } }: { run: Of<"Run"> }) {
  const draft = useDraftStore(session_id);
  const accept = (mode: "ask" | "accept-edits") => async () => {
    const request = { ...settingsOf(draft.getState()), session_id, mode, prompt: PLAN_ACCEPTED };
    await call("StartRun", { ...request, idempotency_key: `accept ${run_id}` });
    draft.setState({ mode });
  };
  const barred = useBarredModes();
  if (barred.includes("ask")) return null;
  return (
    <fieldset className={style.asks} aria-label="Carry out this plan?">
      <strong>Carry out this plan?</strong>
      <div className="row wrap">
        <Action look="primary" run={accept("ask")}>
          Yes, and ask before each change
        </Action>
        {!barred.includes("accept-edits") && <Action run={accept("accept-edits")}>Yes, and accept edits</Action>}
      </div>
      <small className="muted">To keep planning, write below.</small>
    </fieldset>
  );
}
