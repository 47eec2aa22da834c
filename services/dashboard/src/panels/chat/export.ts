// Saves a whole session, as Markdown to read or as JSON Lines of its events.
import { call, type Of } from "../../api/client";
import { download } from "../../ui/download";
import { cost } from "../../ui/format";
import { askedBy, passage } from "../tasks/wording";
import { type Row, Rows, verdict } from "./rows";
import { describe, isShortened, wholeOutput } from "./tools";

export async function exportSession({ session_id, title, shared_by }: Of<"Session">, format: "md" | "jsonl") {
  const pages: Of<"Event">[][] = [];
  let cursor = "";
  do {
    const page = await call("ReadSessionLog", { session_id, cursor, limit: 500 });
    pages.unshift(page.events);
    cursor = page.next_cursor;
  } while (cursor);
  const events = pages.flat();
  const rows = new Rows();
  for (const event of events) {
    if (event.type === "tool_finished" && isShortened(event))
      event.output = await wholeOutput(event.run_id, event.call_id);
    rows.add(event);
  }
  const lines =
    format === "jsonl"
      ? events.map((event) => `${JSON.stringify(event)}\n`)
      : [`# ${inline(title)}`, ...rows.list.flatMap((row) => markdown(row, shared_by || "You"))]
          .filter(Boolean)
          .map((part) => `${part}\n\n`);
  download(`${session_id}.${format}`, lines);
}

function markdown(row: Row, who: string): string[] {
  switch (row.kind) {
    case "said":
      return [
        `## ${who}`,
        quoted(row.text),
        fenced(row.input),
        ...row.images.map(({ name }) => `*Image: ${inline(name)}*`),
      ];
    case "reply":
      return [
        row.reasoning.trim() && `**Reasoning**\n\n${quoted(row.reasoning)}`,
        row.text,
        row.remark ?? "",
        row.check ? `*${inline(row.check.summary)}*` : row.gated ? "*This draft has not been checked.*" : "",
      ];
    case "call": {
      const { name, written } = describe(row);
      const { decision, result } = row;
      const outcome = result
        ? [`**Result, ${result.status}**`, fenced(result.output), fenced(result.diff, "diff")]
        : [];
      return [
        `**Call:** ${inline(name)}`,
        fenced(written, "json"),
        decision ? inline(verdict(decision)) : "",
        ...outcome,
      ];
    }
    case "note":
      return [`*${inline(row.text)}*`, fenced(row.detail ?? "")];
    case "pause":
      return [`*${inline(row.text)}*`];
    case "end": {
      const { status, input_tokens, output_tokens, error } = row.finished;
      const facts = [
        status,
        row.turn.routes.at(-1)?.model,
        `${input_tokens} in, ${output_tokens} out`,
        cost(row.finished),
        error,
      ];
      return [`*The run ended: ${inline(facts.filter(Boolean).join("; "))}*`];
    }
    case "message":
      return [`**${inline(passage(row.message))}**`, quoted(row.message.text)];
    case "child":
      return [`*${inline(`${row.asked.label} asks: ${askedBy(row.asked)}`)}*`];
    case "working":
      return [];
  }
}

function inline(text: string): string {
  return text
    .trim()
    .replace(/\s+/g, " ")
    .replace(/[\\`*_[\]<>]/g, "\\$&");
}

function quoted(text: string): string {
  return text.trim() && text.replace(/^/gm, "> ");
}

function fenced(text: string, language = ""): string {
  const fence = "`".repeat((text.match(/`+/g) ?? []).reduce((most, ticks) => Math.max(most, ticks.length + 1), 3));
  return text && `${fence}${language}\n${text.trimEnd()}\n${fence}`;
}
