// What an agent asks of a person, where it can be answered: away from that agent's own chat, and so from its composer.
import { Play } from "lucide-react";
import type { FormEvent } from "react";
import { call, type Of } from "../../api/client";
import { useLive } from "../../api/live";
import { useChange, useMay } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Input } from "../../ui/Form";
import { visible } from "../../ui/format";
import { Markdown } from "../../ui/Markdown";
import { Ticks } from "../../ui/Marks";
import { Problem } from "../../ui/States";
import { ApprovalCard } from "./ApprovalCard";
import style from "./Asks.module.css";
import { useAsking } from "./useAsking";

/** All that a run and the agents under it wait for. With `below`, the run's own is left out. */
export function Asks({ runId, below }: { runId: string; below?: boolean }) {
  const { runs, approvals } = useLive();
  const asking = useAsking();
  const family = new Map([[runId, runs.find((run) => run.run_id === runId)]]);
  // A child is younger than its parent.
  for (const run of runs.toReversed()) if (family.has(run.parent_run_id)) family.set(run.run_id, run);
  if (below) family.delete(runId);
  const who = (run_id: string) => <strong>{visible(family.get(run_id)?.label || "The agent")} asks</strong>;
  return (
    <>
      {approvals
        .filter(({ run_id }) => family.has(run_id))
        .map(({ approval_id, run_id }) => (
          <div key={approval_id} className={style.from}>
            {who(run_id)}
            <ApprovalCard approvalId={approval_id} />
          </div>
        ))}
      {asking.map(
        ({ run: { run_id }, asked }) =>
          asked &&
          family.has(run_id) && (
            <div key={`${run_id} ${asked.seq}`} className={style.from}>
              {who(run_id)}
              {asked.type === "run_paused" ? (
                <Paused runId={run_id} text={asked.text} />
              ) : (
                <Question runId={run_id} {...asked} />
              )}
            </div>
          ),
      )}
    </>
  );
}

export function Question({
  runId: run_id,
  text,
  options,
}: { runId: string } & Pick<Of<"QuestionAsked">, "text" | "options">) {
  const answer = useChange("AnswerRun");
  const may = useMay("member");
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    if (!answer.isPending) answer.mutate({ run_id, text: String(new FormData(event.currentTarget).get("answer")) });
  }
  return (
    <fieldset className={style.asks} aria-label="Question">
      <Markdown text={text} />
      {may && options.length > 0 && (
        <div className={style.options}>
          {options.map((option, place) => (
            <Action key={place} run={() => call("AnswerRun", { run_id, text: option })}>
              {option}
            </Action>
          ))}
        </div>
      )}
      {may && (
        <form className="row" onSubmit={submit}>
          <Input name="answer" aria-label="Your answer" placeholder="Write your answer" className="grow" required />
          <Button type="submit" busy={answer.isPending}>
            Answer
          </Button>
        </form>
      )}
      <Problem error={answer.error} />
    </fieldset>
  );
}

export function Paused({ runId: run_id, text }: { runId: string; text: string }) {
  return (
    <fieldset className={style.asks} aria-label="Paused">
      <p>
        <strong>Paused.</strong> <Ticks text={text} />
      </p>
      {useMay("member") && (
        <div className="row wrap">
          <Action look="primary" icon={Play} run={() => call("AnswerRun", { run_id })}>
            Go on
          </Action>
          <Action run={() => call("CancelRun", { run_id })}>End the run</Action>
        </div>
      )}
    </fieldset>
  );
}
