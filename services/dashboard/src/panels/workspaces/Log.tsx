// The log of what runs changed and what was taken back, beside the diff of the chosen entry.
import { History, ListTree, Redo2, RotateCcw, Undo2 } from "lucide-react";
import { Link, useSearchParams } from "wouter";
import { call, type Of } from "../../api/client";
import { usePages, useRead } from "../../api/queries";
import { LinkButton } from "../../ui/Button";
import { plural, visible } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import { Empty, Loaded, More } from "../../ui/States";
import { Changes } from "./Changes";
import style from "./Log.module.css";
import { workspaceUrl } from "./links";
import { Restorer } from "./Restorer";
import { Bar, Split } from "./Split";
import { UndoButton } from "./UndoButton";
import layout from "./View.module.css";

type Entry = Of<"Operation">;
/** A run's steps in a row, newest first, or one undo, redo or restore. */
type Group = [Entry, ...Entry[]];
type Choice = { run?: string; step?: string; session?: string };

function grouped(entries: Entry[]): Group[] {
  const groups: Group[] = [];
  for (const entry of entries) {
    const last = groups.at(-1);
    if (entry.run_id && last?.[0].run_id === entry.run_id) last.push(entry);
    else groups.push([entry]);
  }
  return groups;
}

const choiceOf = ({ run_id, operation_id }: Entry): Choice => (run_id ? { run: run_id } : { step: operation_id });

export function Log({ workspaceId }: { workspaceId: string }) {
  const [search] = useSearchParams();
  const query = usePages("ListOperations", { workspace_id: workspaceId, limit: 100 }, (page) => page.operations);
  const entries = query.data ?? [];
  const name = (["step", "run", "session"] as const).find((each) => search.get(each));
  // With nothing chosen it stays on the latest run, so that undoing that does not move the view.
  const latest = entries.find((entry) => entry.run_id) ?? entries[0];
  const choice: Choice | undefined = name ? { [name]: search.get(name) } : latest && choiceOf(latest);
  if (!choice) {
    const empty = (
      <Empty icon={History} title="No changes yet">
        Each step of a run that changes files is listed here for 30 days, and can be taken back.
      </Empty>
    );
    return (
      <Loaded query={query} empty={empty}>
        {() => null}
      </Loaded>
    );
  }
  const list = (
    <div className={`${layout.scroll} ${style.log}`}>
      <Loaded query={query}>
        {() => (
          <ol aria-label="Changes, newest first">
            {grouped(entries).map((group) => (
              <Item key={group.at(-1)?.operation_id} workspaceId={workspaceId} group={group} choice={choice} />
            ))}
          </ol>
        )}
      </Loaded>
      <More query={query} />
    </div>
  );
  return (
    <Split open={name !== undefined} list={list}>
      {choice.run ? (
        <RunBar key={choice.run} workspaceId={workspaceId} runId={choice.run} />
      ) : choice.step ? (
        <StepBar key={choice.step} workspaceId={workspaceId} stepId={choice.step} entries={entries} />
      ) : (
        <Bar back={back(workspaceId)} title={<strong>All that this session changed</strong>} />
      )}
      <div key={Object.values(choice).join()} className={`${layout.scroll} ${layout.padded}`}>
        <Changes workspaceId={workspaceId} runId={choice.run} stepId={choice.step} sessionId={choice.session} />
      </div>
    </Split>
  );
}

const back = (workspaceId: string) => [workspaceUrl(workspaceId, "changes"), "All changes"] as const;

function Item({ workspaceId, group, choice }: { workspaceId: string; group: Group; choice: Choice }) {
  const [last] = group;
  const chosen = last.run_id ? choice.run === last.run_id : choice.step === last.operation_id;
  const unfolded = last.run_id && (chosen || group.some((step) => step.operation_id === choice.step));
  const undone = group.filter((entry) => entry.undone).length;
  const Icon = last.run_id ? ListTree : last.kind === "redo" ? Redo2 : last.kind === "undo" ? Undo2 : RotateCcw;
  return (
    <li>
      <Link
        href={workspaceUrl(workspaceId, "changes", choiceOf(last))}
        className={style.entry}
        aria-current={chosen || undefined}
      >
        <Icon />
        <span className={style.title}>{visible(last.run_id ? last.prompt || "A run" : last.summary)}</span>
        <small className="row wrap muted">
          <Time at={last.created_at} />
          {last.run_id ? plural(group.length, "step") : plural(last.files, "file")}
          {undone > 0 && <Badge>{undone < group.length ? "Partly undone" : "Undone"}</Badge>}
          {!last.finished && <Badge tone="warn">Not finished</Badge>}
        </small>
      </Link>
      {unfolded && (
        <ol className={style.steps} aria-label="Its steps">
          {group.map(({ operation_id: step, summary, undone }) => (
            <li key={step}>
              <Link
                href={workspaceUrl(workspaceId, "changes", { step })}
                aria-current={choice.step === step || undefined}
                title={summary}
              >
                <span className="clip grow">{visible(summary)}</span>
                {undone && <small>undone</small>}
              </Link>
            </li>
          ))}
        </ol>
      )}
    </li>
  );
}

function RunBar({ workspaceId, runId }: { workspaceId: string; runId: string }) {
  const step = useRead("ListOperations", { workspace_id: workspaceId, run_id: runId, limit: 1 }).data?.operations[0];
  return (
    <Bar back={back(workspaceId)} title={<strong className="clip">{visible(step?.prompt || "A run")}</strong>}>
      {step && (
        <LinkButton look="quiet" href={workspaceUrl(workspaceId, "changes", { session: step.session_id })}>
          Whole session
        </LinkButton>
      )}
      <LinkButton look="quiet" href={`/runs/${runId}`}>
        Open the run
      </LinkButton>
      <UndoButton workspaceId={workspaceId} runId={runId} />
    </Bar>
  );
}

function StepBar({ workspaceId, stepId, entries }: { workspaceId: string; stepId: string; entries: Entry[] }) {
  const entry = entries.find(({ operation_id }) => operation_id === stepId);
  const step = { workspace_id: workspaceId, step_id: stepId };
  const nextToRedo = entries.find(({ kind, undone }) => (kind === "undo" || kind === "restore") && !undone);
  const redo = entry !== undefined && entry === nextToRedo;
  return (
    <Bar
      back={back(workspaceId)}
      title={<strong className="clip">{visible(entry?.summary ?? "An earlier step")}</strong>}
    >
      {[true, false].map((before) => (
        <Restorer
          key={`${before}`}
          look="quiet"
          title={`Take back all that its session changed ${before ? "from this step on" : "after this step"}`}
          run={(skip_conflicts) => call("Restore", { ...step, before, skip_conflicts })}
        >
          Restore to {before ? "before" : "after"}
        </Restorer>
      ))}
      <Restorer
        icon={redo ? Redo2 : Undo2}
        disabled={entry?.undone}
        run={(skip_conflicts) =>
          redo ? call("Redo", { workspace_id: workspaceId, skip_conflicts }) : call("Undo", { ...step, skip_conflicts })
        }
      >
        {redo ? "Redo" : entry?.undone ? "Undone" : "Undo"}
      </Restorer>
    </Bar>
  );
}
