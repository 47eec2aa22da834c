import type { Of } from "../../api/client";
import { visible } from "../../ui/format";

const VERBS = { "": "wrote to", note: "wrote to", question: "asked", answer: "answered", broadcast: "broadcast to" };

/** Who said something to whom, such as "tests asked docs". */
export function passage({ sender, kind, recipient }: Of<"TeamMessage">): string {
  return visible(`${sender} ${VERBS[kind]} ${recipient}`);
}

export function askedBy({ approval, question, pause }: Of<"ChildAsked">): string {
  return approval?.intent?.command || approval?.intent?.summary || question?.text || pause?.text || "";
}

/** A line, and the whole text where that has more. */
export function hookNews({ hook, outcome, text }: Of<"HookRan">): [line: string, detail?: string] {
  const by = hook && `Hook \`${hook}\`${outcome === "blocked" || outcome === "failed" ? ` ${outcome}` : ""}: `;
  const whole = text.trim();
  const line = whole.split("\n")[0]?.slice(0, 160);
  return line === whole ? [visible(by + whole)] : [visible(`${by}${line}…`), whole];
}
