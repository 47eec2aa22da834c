import clsx from "clsx";
import {
  Brain,
  FileText,
  Info,
  Lock,
  MessagesSquare,
  Network,
  Play,
  Route,
  Shrink,
  TriangleAlert,
  WandSparkles,
  Webhook,
} from "lucide-react";
import { lazy, memo, Suspense, use } from "react";
import { call } from "../../api/client";
import { SharedBy, useMay } from "../../api/queries";
import { Action } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { plural, visible } from "../../ui/format";
import { Markdown } from "../../ui/Markdown";
import { Ticks } from "../../ui/Marks";
import { Loading, Spinner } from "../../ui/States";
import { skillUrl } from "../skills/links";
import { passage } from "../tasks/wording";
import { CallView } from "./CallView";
import { useFold, useLog } from "./log";
import { BesideLink, FoldLine, Pictures } from "./parts";
import style from "./Row.module.css";
import type { Row, RowOf } from "./rows";
import { Streamed } from "./Streamed";
import { TurnEnd } from "./TurnEnd";

const Answer = lazy(() => import("../research/Answer"));
const ChildAsks = lazy(async () => ({ default: (await import("./Children")).ChildAsks }));

// A longer message of the user's is folded.
const SAID_CHARACTERS = 1_500;
const SIGNS = {
  plain: Info,
  warning: TriangleAlert,
  skill: WandSparkles,
  memory: Brain,
  file: FileText,
  compacted: Shrink,
  local: Lock,
  route: Route,
  agent: Network,
  hook: Webhook,
};

export const RowView = memo(function RowView({ row }: { row: Row }) {
  switch (row.kind) {
    case "said":
      return <Said row={row} />;
    case "reply":
      return <Reply row={row} />;
    case "call":
      return <CallView row={row} />;
    case "note":
      return <Note row={row} />;
    case "pause":
      return <Pause row={row} />;
    case "child":
      return (
        <Suspense fallback={<Loading />}>
          <ChildAsks row={row} />
        </Suspense>
      );
    case "message":
      return (
        <>
          <div className={style.line}>
            <MessagesSquare />
            {passage(row.message)}
          </div>
          <p className={style.message}>{visible(row.message.text)}</p>
        </>
      );
    case "end":
      return <TurnEnd row={row} />;
    case "working":
      return (
        <div className={style.line}>
          <Spinner />
          {row.doing}…
        </div>
      );
  }
});

function Said({ row: { key, runId, text, input, images, unread } }: { row: RowOf<"said"> }) {
  const [open, toggle] = useFold(key);
  const running = useLog(({ busy, latest }) => busy && latest?.run_id === runId);
  const long = text.length > SAID_CHARACTERS;
  return (
    <div className={style.said}>
      <span className="unseen">{use(SharedBy) || "You"} said:</span>
      <Pictures images={images} />
      {text && <div className={style.bubble}>{long && !open ? `${text.slice(0, SAID_CHARACTERS)}…` : text}</div>}
      {(long || input) && (
        <FoldLine open={open} onClick={toggle}>
          {long ? "The whole message" : `With ${plural(input.trimEnd().split("\n").length, "line")} of input`}
        </FoldLine>
      )}
      {open && input && <Code text={input} short wrap />}
      {unread && (
        <small className="muted">The model gets this {running ? "at its next step" : "with your next message"}.</small>
      )}
    </div>
  );
}

function Reply({ row }: { row: RowOf<"reply"> }) {
  const { key, text, reasoning, growing, remark } = row;
  const cited = Boolean(row.sources?.size || row.gated || row.check);
  const thinking = Boolean(growing && !text);
  const [open, toggle] = useFold(key, thinking);
  const Text = growing ? Streamed : Markdown;
  return (
    <>
      {reasoning.trim() && (
        <>
          <FoldLine open={open} onClick={toggle}>
            <Brain />
            Reasoning
          </FoldLine>
          {open && (
            <div className={style.reasoning}>
              <Text text={reasoning} />
            </div>
          )}
        </>
      )}
      {text.trim() && cited && <CitedReply row={row} />}
      {text.trim() && !cited && (
        <article className={style.reply} aria-label="Reply">
          <Text text={text} />
        </article>
      )}
      {remark && (
        <div className={clsx(style.line, style.warning)}>
          <TriangleAlert />
          {remark}
        </div>
      )}
    </>
  );
}

function CitedReply({ row: { key, runId, text, growing, sources, gated, check } }: { row: RowOf<"reply"> }) {
  // Where the gate gave up, the reasons are what the user needs next.
  const [open, toggle] = useFold(`${key} check`, check?.action === "asked" || check?.action === "abstained");
  const running = useLog(({ busy, latest }) => busy && latest?.run_id === runId);
  return (
    <Suspense fallback={<Loading />}>
      <Answer {...{ text, growing, gated, check, running, open, toggle }} sources={sources ?? new Map()} />
    </Suspense>
  );
}

function Note({ row: { key, sign, text, detail, skillId } }: { row: RowOf<"note"> }) {
  const [open, toggle] = useFold(key);
  const workspaceId = useLog(({ latest }) => latest?.workspace_id);
  const Sign = SIGNS[sign];
  const tone = sign === "warning" ? style.warning : undefined;
  const words = (
    <>
      <Sign />
      <span className={style.words}>
        <Ticks text={text} />
      </span>
    </>
  );
  if (skillId) {
    return (
      <BesideLink href={skillUrl(skillId, workspaceId)} className={style.line}>
        {words}
      </BesideLink>
    );
  }
  if (!detail) return <div className={clsx(style.line, tone)}>{words}</div>;
  return (
    <>
      <FoldLine open={open} onClick={toggle} className={tone}>
        {words}
      </FoldLine>
      {open && (
        <div className={style.opened}>
          <Code text={detail} short wrap />
        </div>
      )}
    </>
  );
}

function Pause({ row }: { row: RowOf<"pause"> }) {
  const may = useMay("member");
  const run = { run_id: row.runId };
  if (!row.open) return <Note row={{ ...row, kind: "note", sign: "plain", text: `Paused: ${row.text}` }} />;
  return (
    <fieldset className={style.asks} aria-label="Paused">
      <p>
        <strong>Paused.</strong> <Ticks text={row.text} />
      </p>
      {may && (
        <div className="row wrap">
          <Action look="primary" icon={Play} run={() => call("AnswerRun", run)}>
            Go on
          </Action>
          <Action run={() => call("CancelRun", run)}>End the run</Action>
        </div>
      )}
    </fieldset>
  );
}
