// The run as a whole: what was asked, what came of it, and where it belongs.
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { count, words } from "../../ui/format";
import { Ticks } from "../../ui/Marks";
import { Facts } from "../../ui/Page";
import { Asks } from "../approvals/Asks";
import { Exact, Part, Pictures } from "./parts";
import { Reply } from "./Reply";
import style from "./Run.module.css";
import { Waiting } from "./StepBody";
import { eventOf, type Step } from "./steps";

export function Overview({ run, list }: { run: Of<"Run">; list: Step[] }) {
  const started = eventOf(list[0], "run_started");
  const last = list.findLast(({ kind }) => kind === "model");
  const route = list.findLast(({ kind }) => kind === "route");
  const waits = list.filter(({ kind, end }) => kind === "wait" && end === undefined);
  return (
    <>
      {waits.map((wait) => (
        <Waiting key={wait.id} run={run} step={wait} />
      ))}
      {!run.finished_at && !run.shared_by && <Asks of={{ run_id: run.run_id }} except={run.run_id} />}
      {started?.prompt && (
        <Part name="Request">
          <p className={style.prompt} tabIndex={0}>
            {started.prompt}
          </p>
          <Pictures images={started.images} />
        </Part>
      )}
      {started?.input && (
        <Part name="Input">
          <Exact text={started.input} short />
        </Part>
      )}
      {run.error && (
        <Part name="Why it failed">
          <p className={style.error}>
            <Ticks text={run.error} />
          </p>
        </Part>
      )}
      {run.status === "completed" && last && eventOf(last, "message")?.text && (
        <Part name="Answer">
          <Reply run={run} step={last} />
        </Part>
      )}
      <Part name="About">
        <Facts
          facts={[
            [
              "Model",
              route && (
                <>
                  {run.model} · <Link href={`/runs/${run.run_id}/steps/${route.id}`}>Why this model</Link>
                </>
              ),
            ],
            [
              "Report",
              run.research && run.status === "completed" && !run.shared_by && !run.copied && (
                <Link key="" href={`/research/reports/${run.run_id}`}>
                  With its references
                </Link>
              ),
            ],
            ["Now", run.waiting_for],
            ["Agent", [run.label, run.agent && `as ${run.agent}`].filter(Boolean).join(", ")],
            [
              "Started by",
              run.parent_run_id && !run.shared_by && (
                <Link key="" href={`/runs/${run.parent_run_id}/agents`}>
                  Its parent
                </Link>
              ),
            ],
            [
              "Task",
              run.task_id && !run.shared_by && (
                <Link key="" href={`/tasks/${run.task_id}`}>
                  Open the task
                </Link>
              ),
            ],
            ["Mode", words(run.mode)],
            ["Skills named", started?.skills.join(", ")],
            ["Tokens", `${count(run.input_tokens)} in, ${count(run.output_tokens)} out`],
            [
              "Workspace",
              run.shared_by || !run.workspace ? (
                run.workspace
              ) : (
                <Link key="" href={`/workspaces/${run.workspace_id}`}>
                  {run.workspace}
                </Link>
              ),
            ],
            [
              "Session",
              !run.shared_alone && (
                <Link key="" href={`/runs?session=${run.session_id}`}>
                  All of its runs
                </Link>
              ),
            ],
            ["Copy", run.copied && "It was copied here by a fork."],
            ["Run", <code key="">{run.run_id}</code>],
            ["Trace", run.trace_id && <code>{run.trace_id}</code>],
          ]}
        />
      </Part>
    </>
  );
}
