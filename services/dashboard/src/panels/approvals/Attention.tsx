// How each request and question was to reach the user, and why.
import { Bell } from "lucide-react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { usePages, useRead } from "../../api/queries";
import { count, percent, words } from "../../ui/format";
import { Badge, Time, type Tone } from "../../ui/Marks";
import { Facts, Figures } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { titleOf } from "../tasks/task";
import style from "./Asks.module.css";
import { spelled } from "./wording";

type Need = Of<"Need">;

const ROUTES: Record<Need["route"], [Tone, string]> = {
  "": ["neutral", ""],
  interrupt: ["warn", "Interrupt"],
  defer: ["neutral", "Defer"],
  batch: ["accent", "Batch"],
  proceed: ["neutral", "Proceed"],
  require_human: ["bad", "By itself"],
};

export function Attention() {
  const log = usePages("ListAttention", { limit: 50 }, (page) => page.needs);
  const now = useRead("ListAttention", { waiting: true, limit: 500 }).data;
  const empty = (
    <Empty icon={Bell} title="Nothing has needed you">
      Terret decides for each request whether to interrupt you now or later. It never waives an approval.
    </Empty>
  );
  return (
    <div className="stack">
      {now && (
        <Figures
          figures={[
            ["Interruptions in the last hour", `${count(now.interruptions)} of ${count(now.hourly_budget)}`],
            ["Held back", count(now.needs.filter(isHeld).length) + (now.next_cursor && "+")],
            ["Waiting", count(now.needs.length) + (now.next_cursor && "+")],
          ]}
        />
      )}
      <Loaded query={log} empty={empty}>
        {(needs) => (
          <ul className={style.log} aria-label="Decisions on interrupting, newest first">
            {needs.map((need) => (
              <Entry key={need.need_id} need={need} />
            ))}
          </ul>
        )}
      </Loaded>
      <More query={log} />
    </div>
  );
}

const isHeld = (need: Need) => !need.told_at && !need.closed_at;

function Entry({ need }: { need: Need }) {
  const { route, text, reason, inputs, told_at, told_because, due_at, closed_at, proceeded } = need;
  return (
    <li>
      <div className="row">
        <Badge tone={ROUTES[route][0]}>{ROUTES[route][1]}</Badge>
        <span className="clip grow">{spelled(text)}</span>
        <span className="muted">
          <Time at={need.created_at} />
        </span>
      </div>
      <p className="muted">
        <Asker need={need} />
      </p>
      <details>
        <summary className={style.why}>{reason}</summary>
        <Facts
          facts={[
            ["Kind", words(need.kind)],
            ["Risk", words(inputs?.risk ?? "")],
            ["Reliability", inputs?.reliability !== undefined && percent(inputs.reliability)],
            ["Others then", inputs && `${inputs.held} held back, ${inputs.backlog} waiting`],
            ["Interruptions", inputs && `${inputs.interruptions} of ${inputs.hourly_budget} in that hour`],
            ["Held back until", isHeld(need) && due_at && <Time at={due_at} />],
            [
              "You were told",
              told_at && (
                <>
                  <Time at={told_at} />. {told_because}
                </>
              ),
            ],
            [proceeded ? "It went on unanswered" : "Settled", closed_at && <Time at={closed_at} />],
          ]}
        />
      </details>
    </li>
  );
}

export function Asker({ need: { agent, task_id, run_id } }: { need: Pick<Need, "agent" | "task_id" | "run_id"> }) {
  const task = useRead("GetTask", { task_id }, { enabled: !!task_id, fixed: true }).data;
  const name = spelled(agent) || (task_id ? "An agent" : run_id ? "Your run" : "Not from a run of yours");
  return (
    <>
      {run_id ? <Link href={`/runs/${run_id}`}>{name}</Link> : name}
      {task_id && (
        <>
          , for <Link href={`/tasks/${task_id}`}>{task ? titleOf(task).slice(0, 80) : "a task"}</Link>
        </>
      )}
    </>
  );
}
