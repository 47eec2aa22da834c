// A tool call: one line, which opens to its arguments and result.
import { useMutation } from "@tanstack/react-query";
import clsx from "clsx";
import { Download } from "lucide-react";
import { lazy, Suspense, use, useEffect, useRef } from "react";
import { call, type Of } from "../../api/client";
import { SharedBy, useMay } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { Diff } from "../../ui/Diff";
import { download } from "../../ui/download";
import { visible } from "../../ui/format";
import { Markdown } from "../../ui/Markdown";
import { Badge, type Tone } from "../../ui/Marks";
import { Loading, Problem, Spinner } from "../../ui/States";
import { fileUrl } from "../workspaces/links";
import { useFold, useLog } from "./log";
import { BesideLink, FoldLine, Pictures } from "./parts";
import style from "./Row.module.css";
import { type RowOf, verdict, waitsForPerson } from "./rows";
import { Todos } from "./Todos";
import { asText, describe, isShortened, wholeOutput } from "./tools";

const ApprovalCard = lazy(async () => ({ default: (await import("../approvals/ApprovalCard")).ApprovalCard }));

const Children = lazy(async () => ({ default: (await import("./Children")).Children }));

const LIVE_LINES = 6;
// A browser is slow to lay out more, so it is offered as a file.
const SHOWN_CHARACTERS = 500_000;
const OUTCOMES: Partial<Record<Of<"ToolFinished">["status"], [Tone, string]>> = {
  error: ["bad", "Failed"],
  denied: ["warn", "Denied"],
  unknown: ["warn", "Outcome unknown"],
};

type Props = { row: RowOf<"call"> };

export function CallView({ row }: Props) {
  const { result, approval, decision, question, answer, agents, parked } = row;
  const [open, toggle] = useFold(row.key);
  const live = useLog(({ outputs }) => (result ? undefined : outputs[row.callId]));
  const { label, icon: Icon, target } = describe(row);
  const waits = waitsForPerson(row);
  const owner = use(SharedBy);
  const outcome = result && OUTCOMES[result.status];
  const line = useRef<HTMLButtonElement>(null);
  const hadFocus = useRef(false);
  useEffect(() => {
    // The control that had it has gone.
    if (!waits && hadFocus.current && document.activeElement === document.body)
      line.current?.focus({ preventScroll: true });
  }, [waits]);
  return (
    <div
      onFocusCapture={() => {
        hadFocus.current = true;
      }}
    >
      <FoldLine ref={line} open={open} onClick={toggle} className={style.call}>
        {result || waits ? <Icon /> : <Spinner />}
        <strong className="clip">{visible(label)}</strong> {target && <code className="clip">{visible(target)}</code>}{" "}
        {outcome && <Badge tone={outcome[0]}>{outcome[1]}</Badge>}{" "}
        {result && !agents && (!outcome || result.status === "error") && (
          <span className={clsx("clip", style.summary)}>{visible(result.summary)}</span>
        )}
        {!result && !waits && parked && <span className={clsx("clip", style.parked)}>{visible(parked)}</span>}
      </FoldLine>
      {agents && (
        <Suspense>
          <Children runId={row.runId} agents={agents} />
        </Suspense>
      )}
      {open && <Opened row={row} live={live} />}
      {!open && live?.trim() && (
        <pre className={style.live}>{visible(live.trimEnd().split("\n").slice(-LIVE_LINES).join("\n"))}</pre>
      )}
      {result?.status === "unknown" && (
        <p className={style.unknown}>
          This call was interrupted, and may have had some or all of its effect. It is not repeated.
        </p>
      )}
      {!open && result?.status === "denied" && (
        <p className={style.aside}>{decision ? verdict(decision) : result.output}</p>
      )}
      {answer && (
        <p className={style.aside}>
          {row.unanswered
            ? "Nobody answered, so the model went on by its own judgement."
            : `${owner || "You"} answered: ${answer}`}
        </p>
      )}
      {waits && question && <Question runId={row.runId} question={question} />}
      {waits && owner && <p className={style.aside}>Waiting for {question ? `${owner}'s answer` : "approval"}.</p>}
      {waits && !question && !owner && approval && (
        <div className={style.approval}>
          <Suspense fallback={<Loading />}>
            <ApprovalCard approvalId={approval.approval_id} />
          </Suspense>
        </div>
      )}
    </div>
  );
}

function Opened({ row, live }: Props & { live?: string }) {
  const { result, decision } = row;
  const owner = use(SharedBy);
  const workspaceId = useLog(({ latest }) => latest?.workspace_id ?? "");
  const { name, written, fields } = describe(row);
  const path = name.endsWith("_file") && typeof fields?.path === "string" ? fields.path : "";
  const [shown, toggle] = useFold(`${row.key} arguments`, !result?.diff && !result?.todos.length);
  return (
    <div className={clsx("stack", style.opened)}>
      {shown && <Arguments written={written} fields={fields} />}
      {result?.diff ? (
        <Diff diff={result.diff} />
      ) : result?.todos.length ? (
        <Todos todos={result.todos} />
      ) : (
        result?.output && <Output runId={row.runId} result={result} />
      )}
      {live && <Code text={live} short wrap />}
      {result && <Pictures images={result.images} />}
      <div className={style.links}>
        {decision && <span>{verdict(decision)}</span>}
        {!shown && (
          <button type="button" onClick={toggle}>
            Show the arguments
          </button>
        )}
        {path && !owner && <BesideLink href={fileUrl(workspaceId, path)}>Open the file</BesideLink>}
      </div>
    </div>
  );
}

function Arguments({ written, fields }: Pick<ReturnType<typeof describe>, "written" | "fields">) {
  // Parsing rounds a long number, so then the text itself is shown.
  if (!fields || /:\s*-?\d{16}/.test(written)) return written && <Code text={written} language="json" short wrap />;
  const entries = Object.entries(fields).map(([name, value]) => [name, asText(value)] as const);
  return (
    entries.length > 0 && (
      <dl className={style.arguments}>
        {entries.map(([name, text]) => (
          <div key={name}>
            <dt>{visible(name)}</dt>
            <dd>
              {text.length > 200 || text.includes("\n") ? (
                <Code text={text} short wrap />
              ) : (
                <code>{visible(text)}</code>
              )}
            </dd>
          </div>
        ))}
      </dl>
    )
  );
}

function Output({ runId, result }: { runId: string; result: Of<"ToolFinished"> }) {
  const whole = useMutation({ mutationFn: () => wholeOutput(runId, result.call_id) });
  const text = whole.data;
  const fits = text !== undefined && text.length <= SHOWN_CHARACTERS;
  return (
    <>
      <Code text={fits ? text : result.output} short wrap />
      {isShortened(result) && (
        <div className="row wrap">
          <Button
            icon={text ? Download : undefined}
            busy={whole.isPending}
            onClick={() => (text ? download(`${result.call_id}.txt`, [text]) : whole.mutate())}
          >
            {text ? "Download the output" : "Show the whole output"}
          </Button>
          {text && !fits && <span className="muted">It is too long to show here.</span>}
          <Problem error={whole.error} />
        </div>
      )}
    </>
  );
}

function Question({ runId, question }: { runId: string; question: Of<"QuestionAsked"> }) {
  const may = useMay("member");
  return (
    <fieldset className={style.asks} aria-label="Question">
      <Markdown text={question.text} />
      {may && question.options.length > 0 && (
        <div className={style.options}>
          {question.options.map((text, place) => (
            <Action key={place} run={() => call("AnswerRun", { run_id: runId, text })}>
              {text}
            </Action>
          ))}
        </div>
      )}
      {may && <small className="muted">{question.options.length ? "Or write" : "Write"} your answer below.</small>}
    </fieldset>
  );
}
