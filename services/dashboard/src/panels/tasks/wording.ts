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

const HOOK_VERBS: Record<string, string> = { blocked: "blocked this", failed: "failed", feedback: "told the model" };

export function hookNews({ hook, outcome, text }: Of<"HookRan">): string {
  const [line = ""] = text.trim().split("\n");
  return visible(
    `The hook \`${hook}\` ${HOOK_VERBS[outcome] ?? "said"}: ${line.length > 160 ? `${line.slice(0, 160)}…` : line}`,
  );
}
