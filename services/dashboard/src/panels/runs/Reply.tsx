import { useReducer } from "react";
import type { Of } from "../../api/client";
import { Markdown } from "../../ui/Markdown";
import Answer from "../research/Answer";
import { eventOf, type Step } from "./steps";

/** A model call's text, with its citations and its check if it has any. */
export function Reply({ run, step }: { run: Of<"Run">; step: Step }) {
  const { sources = new Map(), gated } = step;
  const text = step.answer ?? eventOf(step, "message")?.text ?? "";
  const check = eventOf(step, "answer_checked");
  const [open, toggle] = useReducer((open) => !open, gated === true && check?.action !== "passed");
  if (!sources.size && !gated && !check) return <Markdown text={text} />;
  return (
    <div>
      <Answer {...{ text, sources, gated, check, open, toggle }} running={!run.finished_at} />
    </div>
  );
}
