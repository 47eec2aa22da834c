// An answer whose citations are marks that open their passages, with what the gate made of it.
import clsx from "clsx";
import { ChevronRight, CircleDashed, CircleHelp, Eye, ShieldCheck, ShieldX, Undo2 } from "lucide-react";
import { type ReactNode, useMemo } from "react";
import type { Of } from "../../api/client";
import { plural } from "../../ui/format";
import { Markdown, OwnLinks } from "../../ui/Markdown";
import { Streamed } from "../chat/Streamed";
import style from "./Answer.module.css";
import { CitationMark, Citing } from "./CitationMark";
import { Claims } from "./Claims";
import { findCitations, type Sources, withLinks, withoutUnfinished } from "./citations";

// Unknown to the model, so that it cannot write a link that passes for a checked citation.
const PREFIX = `#${crypto.getRandomValues(new Uint32Array(2)).join("")}-`;

interface TextProps {
  text: string;
  sources: Sources;
  claims?: Of<"Claim">[];
  growing?: boolean;
}

/** It goes inside a `<Citing>`. */
export function CitedText({ text, sources, claims, growing }: TextProps) {
  const { linked, marks } = useMemo(() => {
    const shown = growing ? withoutUnfinished(text) : text;
    const spans = findCitations(shown, sources, claims);
    const marks = spans
      .flatMap(({ cites }) => cites)
      .map((cite, place) => [PREFIX + place, <CitationMark key={place} cite={cite} />] as const);
    return { linked: withLinks(shown, spans, (place) => PREFIX + place), marks: new Map(marks) };
  }, [text, sources, claims, growing]);
  const Text = growing ? Streamed : Markdown;
  return (
    <OwnLinks value={marks}>
      <Text text={linked} />
    </OwnLinks>
  );
}

const ACTIONS = {
  "": [CircleDashed, "Not checked", undefined],
  passed: [ShieldCheck, "Checked", style.good],
  sent_back: [Undo2, "Draft sent back", undefined],
  asked: [CircleHelp, "This draft did not pass", style.warn],
  abstained: [ShieldX, "This draft did not pass, and is no answer", style.warn],
  recorded: [Eye, "Checked, not enforced", undefined],
} as const;

interface Props extends Omit<TextProps, "claims"> {
  check?: Of<"AnswerChecked">;
  /** The gate is enforced, so without a check this is no answer. */
  gated?: boolean;
  /** Its run goes on, so a check may yet come. */
  running?: boolean;
  /** Whether the check's details are on show. */
  open: boolean;
  toggle: () => void;
}

export default function Answer({ check, gated, running, open, toggle, ...text }: Props) {
  const grounding = check?.grounding;
  const body = <CitedText {...text} claims={grounding?.claims} />;
  const line = check && <CheckLine check={check} open={open} toggle={toggle} />;
  const details = open && grounding && (
    <div className={style.details}>
      <Claims grounding={grounding} />
    </div>
  );
  if (check ? ["passed", "recorded"].includes(check.action) : !gated) {
    return (
      <Citing sources={text.sources}>
        <article className={style.answer} aria-label="Reply">
          {body}
        </article>
        {line}
        {details}
      </Citing>
    );
  }
  return (
    <Citing sources={text.sources}>
      {line ?? (
        <div className={style.line}>
          <CircleDashed />
          {running ? "Draft, not checked yet" : "This draft was never checked, and is no answer"}
        </div>
      )}
      {(open || !check) && <Draft>{body}</Draft>}
      {details}
    </Citing>
  );
}

function Draft({ children }: { children: ReactNode }) {
  return (
    <article className={style.draft} aria-label="Draft">
      {children}
    </article>
  );
}

function CheckLine({ check, open, toggle }: Pick<Props, "open" | "toggle"> & { check: Of<"AnswerChecked"> }) {
  const [Icon, title, tone] = ACTIONS[check.action];
  return (
    <button type="button" className={style.line} aria-expanded={open} onClick={toggle}>
      <Icon className={tone} />
      <span>
        <span className={clsx(style.title, tone)}>{title}</span>
        {check.grounding && ` · ${tally(check.grounding)}`}
      </span>
      <ChevronRight className={style.chevron} />
    </button>
  );
}

export function tally({ supported, contradicted, without_evidence, problem, declined }: Of<"Grounding">): string {
  if (declined) return "it says that nothing was found";
  const all = supported + contradicted + without_evidence;
  return [
    all ? `${supported} of ${plural(all, "claim")} supported` : !problem && "no claims",
    contradicted && `${contradicted} contradicted`,
    problem && "the check is incomplete",
  ]
    .filter(Boolean)
    .join(", ");
}
