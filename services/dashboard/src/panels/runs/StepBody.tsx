// All that the log has on one step.
import { Download, ScanText } from "lucide-react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { Action, LinkButton } from "../../ui/Button";
import { Diff } from "../../ui/Diff";
import { cost, count, duration, plural } from "../../ui/format";
import { Ticks } from "../../ui/Marks";
import { Facts } from "../../ui/Page";
import { ApprovalCard } from "../approvals/ApprovalCard";
import { Children } from "../chat/Children";
import { ChoiceView } from "../models/ChoiceView";
import { Citing } from "../research/CitationMark";
import { Claims } from "../research/Claims";
import { askedBy, distinct, passage } from "../tasks/wording";
import { Exact, Part, Pictures } from "./parts";
import { Reply } from "./Reply";
import style from "./Run.module.css";
import { saveOutput, wasShortened } from "./saving";
import { type Event, type EventOf, eventOf, type Step } from "./steps";
import { argumentsOf } from "./wording";

type Run = Of<"Run">;

interface Props {
  run: Run;
  step: Step;
  /** When the run began. */
  since: number;
  draft: string;
  now: number;
}

export function StepBody({ run, step, since, draft, now }: Props) {
  const { start, end, usage, call } = step;
  return (
    <>
      <Facts
        facts={[
          ["Began", start === undefined ? "Not yet" : `${duration(start - since)} into the run`],
          ["Took", start !== undefined && end !== start && duration((end ?? now) - start) + (end ? "" : " so far")],
          ["Tokens in", usage && count(usage.input_tokens)],
          ["Of those, cached", !!usage?.cached_tokens && count(usage.cached_tokens)],
          ["Tokens out", usage && count(usage.output_tokens)],
          ["Cost", usage && cost(usage)],
        ]}
      />
      {call && !run.shared_by && (
        <div>
          <LinkButton icon={ScanText} href={`/runs/${run.run_id}/sent?step=${call}`}>
            What the model was sent
          </LinkButton>
        </div>
      )}
      {!step.events.length && draft && (
        <Part name="Reply so far">
          <p className={style.prompt} tabIndex={0}>
            {draft}
          </p>
        </Part>
      )}
      {step.kind === "wait" && end === undefined ? (
        <Waiting run={run} step={step} />
      ) : (
        step.events.map((event) => <Told key={event.seq} event={event} run={run} step={step} />)
      )}
      {step.printed && (
        <Part name="Latest output">
          <Exact text={step.printed} />
        </Part>
      )}
    </>
  );
}

/** What the run needs from a person. */
export function Waiting({ run, step }: { run: Run; step: Step }) {
  const request = eventOf(step, "approval_requested");
  if (run.shared_by)
    return <Said name={`Waiting for ${run.shared_by}`} text={request?.intent?.summary || step.about} />;
  if (request) return <ApprovalCard approvalId={request.approval_id} />;
  return (
    <Part name="Waiting for you">
      <p>{(eventOf(step, "question_asked") ?? eventOf(step, "run_paused"))?.text}</p>
      <p>
        <Link href={`/chat/${run.session_id}`}>Answer in the chat</Link>
      </p>
    </Part>
  );
}

function Said({ name, text }: { name: string; text: string }) {
  if (!text) return null;
  return (
    <Part name={name}>
      <p className={style.said}>
        <Ticks text={text} />
      </p>
    </Part>
  );
}

function Told({ event, run, step }: { event: Event; run: Run; step: Step }) {
  switch (event.type) {
    case "route_chosen":
      return event.choice ? <ChoiceView choice={event.choice} /> : <Said name={event.model} text={event.reason} />;
    case "message":
      return (
        <>
          <Said name="Reasoning" text={event.reasoning} />
          {event.text && (
            <Part name="Reply">
              <Reply run={run} step={step} />
            </Part>
          )}
        </>
      );
    case "answer_checked":
      // A reply shows its own check.
      if (step.kind !== "check" || !event.grounding) return null;
      return (
        <Citing sources={step.sources ?? new Map()}>
          <Part name={event.summary}>
            <Claims grounding={event.grounding} />
          </Part>
        </Citing>
      );
    case "message_reset":
      return <Said name="No reply" text="The attempt broke off, and what it had written was discarded." />;
    case "model_failed":
    case "run_finished":
      return <Said name="No reply" text={event.error || "The run was cancelled first."} />;
    case "compacted":
      return (
        <>
          <Said
            name="Why"
            text={`The history went from about ${count(event.tokens_before)} to ${count(event.tokens_after)} tokens, since ${event.reason}.`}
          />
          <Said name={`Summary of ${plural(event.summarised, "message")}`} text={event.summary} />
          <Said name="Kept word for word" text={event.kept} />
        </>
      );
    case "tool_called":
      return (argumentsOf(event.arguments) ?? [["Arguments", event.arguments]]).map(([name, text]) => (
        <Part key={name} name={name}>
          <Exact text={text} language={name === "command" ? "bash" : undefined} short />
        </Part>
      ));
    case "tool_finished":
      return <Result result={event} />;
    case "approval_requested":
      if (run.shared_by) return <Said name="Asked" text={event.intent?.summary ?? ""} />;
      // A fork copies no approvals.
      return run.copied ? <Said name="Asked" text={event.reason} /> : <ApprovalCard approvalId={event.approval_id} />;
    case "approval_decided":
      return <Said name={run.shared_by ? `${event.decided_by} said` : "You said"} text={event.reason} />;
    case "answered":
      if (event.unanswered) return <Said name="Nobody answered, so the model was told" text={event.text} />;
      return <Said name={`${run.shared_by || "You"} answered`} text={event.text || "Go on."} />;
    case "question_asked":
      return <Said name="Question" text={[event.text, ...event.options].join("\n• ")} />;
    case "call_parked":
      return <Said name={step.end ? "It waited" : "It waits"} text={event.reason} />;
    case "children_started":
      return (
        <Part name="Child agents">
          <Children runId={run.run_id} agents={event.children} />
        </Part>
      );
    case "child_asked":
      return <Said name={`${event.label} asked`} text={askedBy(event)} />;
    case "child_finished":
      return (
        <Said name={event.result?.error ? "Why it failed" : "Its answer"} text={event.result?.error || event.answer} />
      );
    case "team_messages_read":
    case "team_messages_passed":
      return distinct(event.messages).map((it) => <Said key={it.message_id} name={passage(it)} text={it.text} />);
    case "hook_ran":
      return (
        <Part name={event.hook || event.event}>
          <Exact text={event.text || "It passed, and said nothing."} />
        </Part>
      );
    case "made_local_only":
      return <Said name="Why" text={event.reason} />;
    case "notice":
    case "run_paused":
      return <Said name="Terret said" text={event.text} />;
    case "steered":
    case "context_added":
    case "skill_activated":
    case "memories_recalled":
    case "skill_dropped":
      return (
        <Part name="For the model">
          <Exact text={"input" in event ? `${event.text}\n\n${event.input}`.trim() : event.text} />
          {"images" in event && <Pictures images={event.images} />}
        </Part>
      );
    default:
      return null;
  }
}

function Result({ result }: { result: EventOf<"tool_finished"> }) {
  return (
    <>
      {result.diff && <Diff diff={result.diff} />}
      <Part
        name="Output"
        actions={
          <Action look="quiet" icon={Download} run={() => saveOutput(result)}>
            Download all of it
          </Action>
        }
      >
        {wasShortened(result) && <p className="muted">This is the part that the model was given.</p>}
        <Exact text={result.output} />
        <Pictures images={result.images} />
      </Part>
      {!result.diff && <Said name="Changed files" text={result.changed_files.join("\n")} />}
    </>
  );
}
