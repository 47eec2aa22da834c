import { Lock } from "lucide-react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { useRead } from "../../api/queries";
import { Code } from "../../ui/Code";
import { money, visible, words } from "../../ui/format";
import { Markdown } from "../../ui/Markdown";
import { Badge, Status, Ticks, Time, type Tone } from "../../ui/Marks";
import { Facts, Page, Section } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { Asks } from "../approvals/Asks";
import { AgentTree } from "./AgentTree";
import { ConflictTable } from "./Conflicts";
import { Thread } from "./Messages";
import { TaskActions } from "./TaskActions";
import style from "./Tasks.module.css";
import { isFinished, Priority, type Task, TaskStatus, titleOf } from "./task";

const STEP_TONES: Record<string, Tone> = {
  check_passed: "good",
  merged: "good",
  check_failed: "bad",
  failed: "bad",
  nudged: "warn",
  stalled: "warn",
  conflict: "warn",
  stuck: "warn",
};

export function TaskPage({ taskId }: { taskId: string }) {
  const query = useRead("GetTask", { task_id: taskId });
  return (
    <Page title={query.data ? titleOf(query.data) : "Task"} parent={["/tasks", "Tasks"]}>
      <Loaded query={query}>{(task) => <Details task={task} />}</Loaded>
    </Page>
  );
}

function Details({ task }: { task: Task }) {
  const { task_id, workspace_id, history } = task;
  const scope = { workspace_id, limit: 500 };
  const workspace = useRead("ListWorkspaces", { limit: 500 }).data?.workspaces.find(
    (it) => it.workspace_id === workspace_id,
  );
  const conflicts = useRead("ListConflicts", scope).data?.conflicts.filter(({ key }) => key === task_id) ?? [];
  const clone = useRead("ListClones", scope).data?.clones.find(({ key }) => key === task_id);
  const next = useRead("ListTasks", { ...scope, unfinished: true }).data?.tasks.filter((it) =>
    it.after.includes(task_id),
  );
  const lastCheck = history.findLast(({ kind }) => kind.startsWith("check_"));
  return (
    <>
      <div className="stack">
        <div className="row wrap">
          <span className={style.standing} role="status">
            <TaskStatus task={task} />
            <Priority task={task} />
            {task.local_only && (
              <Badge>
                <Lock /> Local only
              </Badge>
            )}
          </span>
          <TaskActions task={task} />
        </div>
        {task.reason && (
          <p className={style.text}>
            <Ticks text={visible(task.reason)} />
          </p>
        )}
        {!isFinished(task) && task.run_id && <Asks of={{ task_id }} />}
      </div>
      {conflicts.length > 0 && (
        <Section title="Conflicts">
          <ConflictTable conflicts={conflicts} />
        </Section>
      )}
      {lastCheck?.kind === "check_failed" && (
        <Section title="Its last check failed">
          <Code text={lastCheck.text} short wrap />
        </Section>
      )}
      <Section title="Request">
        <p className={style.prompt} tabIndex={0}>
          {visible(task.prompt)}
        </p>
        <Facts
          facts={[
            [
              "Workspace",
              <Link key="" href={`/workspaces/${workspace_id}`}>
                {visible(workspace?.name ?? workspace_id)}
              </Link>,
            ],
            [
              "After",
              task.after.length > 0 && (
                <ul>
                  {task.after.map((id) => (
                    <Dependency key={id} taskId={id} />
                  ))}
                </ul>
              ),
            ],
            [
              "Holds up",
              !!next?.length && (
                <ul>
                  {next.map((each) => (
                    <Related key={each.task_id} task={each} />
                  ))}
                </ul>
              ),
            ],
            ["Check", task.check && <code>{visible(task.check)}</code>],
            ["Files", task.files.length > 0 && <code>{visible(task.files.join(", "))}</code>],
            ["Unmerged work", clone && <Link href={`/tasks/clones/${clone.clone_id}`}>Show the changes</Link>],
            ["Agent", visible(task.agent)],
            ["Attempts", task.attempts || ""],
            ["Mode", words(task.mode)],
            ["Cost", money(task.cost_usd)],
            ["Submitted", <Time key="" at={task.created_at} />],
            ["Finished", task.finished_at && <Time at={task.finished_at} />],
          ]}
        />
      </Section>
      {task.result && (
        <Section title="Its agent's last words">
          <Markdown text={task.result} />
        </Section>
      )}
      {task.run_id && (
        <Section title="Agents">
          <AgentTree of={{ task_id }} />
        </Section>
      )}
      {history.length > 0 && (
        <Section title="History">
          <ol className={style.list}>
            {history.map((step, place) => (
              <Step key={place} step={step} />
            ))}
          </ol>
        </Section>
      )}
      <Section title="Messages">
        <Thread team={{ workspace_id }} agent={task_id} closed={isFinished(task)} />
      </Section>
    </>
  );
}

function Dependency({ taskId }: { taskId: string }) {
  const { data } = useRead("GetTask", { task_id: taskId });
  return data ? <Related task={data} /> : <li>{taskId}</li>;
}

function Related({ task }: { task: Task }) {
  return (
    <li className={style.related}>
      <Link href={`/tasks/${task.task_id}`} className="clip">
        {titleOf(task)}
      </Link>
      <TaskStatus task={task} />
    </li>
  );
}

function Step({ step: { kind, agent, time, text } }: { step: Of<"TaskStep"> }) {
  return (
    <li>
      <div className="row wrap">
        <Status tone={STEP_TONES[kind] ?? "neutral"}>{words(kind)}</Status>
        <span className="muted grow">{visible(agent)}</span>
        <span className="muted">
          <Time at={time} />
        </span>
      </div>
      {text &&
        (kind.startsWith("check_") ? (
          <details className={style.details}>
            <summary>Output</summary>
            <Code text={text} short wrap />
          </details>
        ) : (
          <p className={style.text}>
            <Ticks text={visible(text)} />
          </p>
        ))}
    </li>
  );
}
