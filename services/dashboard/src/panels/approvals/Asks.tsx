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
import { type Top, useTree } from "../tasks/AgentTree";
import { ApprovalCard } from "./ApprovalCard";
import style from "./Asks.module.css";
import { useQuestions } from "./useAsking";

/** All that a run or a task, and the agents under it, wait for. The run `except` has its own shown elsewhere. */
export function Asks({ of, except }: { of: Top; except?: string }) {
  const approvals = useLive((live) => live.approvals);
  const nodes = (useTree(of).data ?? []).filter(({ run_id }) => run_id !== except);
  const questions = useQuestions(nodes.some(({ status }) => status === "waiting"));
  return nodes.map(({ run_id, label, status }) => {
    const requests = approvals.filter((approval) => approval.run_id === run_id);
    const asked = questions.filter((need) => need.run_id === run_id && status === "waiting");
    if (!requests.length && !asked.length) return null;
    return (
      <div key={run_id} className={style.from}>
        <strong>{visible(label) || "The main agent"} asks</strong>
        {requests.map(({ approval_id }) => (
          <ApprovalCard key={approval_id} approvalId={approval_id} />
        ))}
        {asked.map(({ need_id, kind, text, options }) =>
          kind === "pause" ? (
            <Paused key={need_id} runId={run_id} text={text} />
          ) : (
            <Question key={need_id} runId={run_id} text={text} options={options} />
          ),
        )}
      </div>
    );
  });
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
