// What came of doing some tasks with a draft and without it.
import { Link } from "wouter";
import { call, type Of } from "../../api/client";
import { useMay } from "../../api/queries";
import { Action } from "../../ui/Button";
import { cost, money, percent, plural, visible } from "../../ui/format";
import { Badge, Status, type Tone } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Spinner } from "../../ui/States";
import style from "./Skills.module.css";
import { Interval } from "./Standing";

type Estimate = Of<"TrialEstimate">;

const VERDICTS: Record<Of<"Trial">["verdict"], [Tone, string]> = {
  "": ["accent", "Under way"],
  helps: ["good", "Helps"],
  no_clear_difference: ["neutral", "No clear difference"],
  harms: ["bad", "Harms"],
  could_not_be_tried: ["warn", "Could not be tried"],
};
const MEASURES = [
  ["success", "Success", percent],
  ["steps", "Steps", (steps: number) => steps.toFixed(1)],
  ["cost_usd", "Cost", money],
] as const;

export function Verdict({ verdict }: Pick<Of<"Trial">, "verdict">) {
  const [tone, text] = VERDICTS[verdict];
  return (
    <Badge tone={tone}>
      {!verdict && <Spinner />}
      {text}
    </Badge>
  );
}

export function Trial({ trial }: { trial: Of<"Trial"> }) {
  const { trial_id, verdict, pairs } = trial;
  const stop = useMay("member") && !verdict && (
    <Action run={() => call("CancelTrial", { trial_id })}>Stop the trial</Action>
  );
  const tasks = trial.tasks.filter((task) => !verdict || task.with_draft || task.without_draft || task.unusable);
  return (
    <Section
      title="Trial"
      note={`${plural(pairs, "task")} done both ways, for ${cost(trial)} of ${money(trial.budget_usd)}.`}
      actions={stop}
    >
      <p className={style.note}>
        <Verdict verdict={verdict} /> {visible(trial.summary)}
      </p>
      {pairs > 0 && (
        <>
          <div className={style.measures}>
            {MEASURES.map((measure) => (
              <Measure key={measure[0]} trial={trial} measure={measure} />
            ))}
          </div>
          <p className="muted">
            Means with 95% intervals. The tasks are earlier runs of yours, so this says little about others.
          </p>
        </>
      )}
      {tasks.length > 0 && (
        <ul className={style.tasks} aria-label="Tasks">
          {tasks.map((task, place) => (
            <li key={place}>
              <div>
                {task.source_run_id ? (
                  <Link href={`/runs/${task.source_run_id}`}>Task {place + 1}</Link>
                ) : (
                  `Task ${place + 1}`
                )}
                {[task.unusable && `Not counted: ${task.unusable}`, ...task.notes].map(
                  (note) => note && <small key={note}>{visible(note)}</small>,
                )}
              </div>
              <Attempt label="With the draft" attempt={task.with_draft} />
              <Attempt label="Without" attempt={task.without_draft} />
            </li>
          ))}
        </ul>
      )}
    </Section>
  );
}

function Measure({
  trial,
  measure: [field, name, format],
}: {
  trial: Of<"Trial">;
  measure: (typeof MEASURES)[number];
}) {
  const arms = [
    ["With", trial.with_draft?.[field], undefined],
    ["Without", trial.without_draft?.[field], "neutral"],
  ] as const;
  const top = field === "success" ? 1 : Math.max(...arms.map(([, arm]) => arm?.high ?? arm?.value ?? 0)) * 1.1 || 1;
  const scaled = (value: number) => Math.max(value / top, 0);
  const signed = (plus: string) => (value: number) => {
    const size = format(Math.abs(value));
    return (size === format(0) ? "" : value < 0 ? "−" : plus) + size;
  };
  const difference = trial.difference?.[field];
  return (
    <div className={style.measure}>
      <strong>{name}</strong>
      <dl>
        {arms.map(
          ([label, arm, tone]) =>
            arm && (
              <div key={label}>
                <dt>{label}</dt>
                <dd>
                  <Figure estimate={arm} format={signed("")} />
                  <Interval
                    value={scaled(arm.value)}
                    low={scaled(arm.low ?? arm.value)}
                    high={scaled(arm.high ?? arm.value)}
                    tone={tone}
                  />
                </dd>
              </div>
            ),
        )}
        {difference && (
          <div>
            <dt>Difference</dt>
            <dd>
              <Figure estimate={difference} format={signed("+")} />
            </dd>
          </div>
        )}
      </dl>
    </div>
  );
}

function Figure({ estimate: { value, low, high }, format }: { estimate: Estimate; format: (value: number) => string }) {
  return (
    <span>
      {format(value)}{" "}
      {low !== undefined && high !== undefined && (
        <small>
          ({format(low)} to {format(high)})
        </small>
      )}
    </span>
  );
}

function Attempt({ label, attempt }: { label: string; attempt: Of<"TrialAttempt"> | undefined }) {
  if (!attempt) return <small>{label}: not run</small>;
  const { run_id, succeeded, steps, faults } = attempt;
  const text = `${label}: ${succeeded ? "succeeded" : "failed"}`;
  const notes = [
    `${plural(steps, "step")}, ${cost(attempt)}${attempt.same_files ? ", the same files" : ""}`,
    ...faults,
    ...(attempt.reached_out ? ["It asked for the network or to write outside, which was refused."] : []),
  ];
  return (
    <div>
      <Status tone={succeeded ? "good" : "bad"}>{run_id ? <Link href={`/runs/${run_id}`}>{text}</Link> : text}</Status>
      {notes.map((note) => (
        <small key={note}>{visible(note)}</small>
      ))}
    </div>
  );
}
