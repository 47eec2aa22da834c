import type { Of } from "../../api/client";
import { visible } from "../../ui/format";

type Message = Of<"TeamMessage">;

const VERBS = { "": "wrote to", note: "wrote to", question: "asked", answer: "answered" };

/** Who said something to whom, such as "tests asked docs". */
export function passage({ sender, kind, recipient }: Message): string {
  return visible(kind === "broadcast" ? `${sender} wrote to all` : `${sender} ${VERBS[kind]} ${recipient}`);
}

/** The same for each reader's copy of a broadcast. */
export function messageKey({ kind, message_id, sender_id, created_at }: Message): string {
  return kind === "broadcast" ? `${sender_id} ${created_at}` : message_id;
}

export function distinct(messages: Message[]): Message[] {
  return [...new Map(messages.map((message) => [messageKey(message), message])).values()];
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
