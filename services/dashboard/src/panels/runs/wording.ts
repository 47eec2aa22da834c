import type { Of } from "../../api/client";

const KINDS: Partial<Record<Of<"Run">["kind"], string>> = {
  compact: "Compact the history",
  reset: "Reset the session",
  drop: "Drop a skill",
  trial: "Trial",
};

export function titleOf({ kind, prompt }: Of<"Run">): string {
  return [KINDS[kind], prompt.trim()].filter(Boolean).join(": ");
}

export function lastName(path: string): string {
  return path.split("/").at(-1) || path;
}

export function millisecondsOf({ created_at = "", finished_at }: Of<"Run">): number | undefined {
  return finished_at ? Date.parse(finished_at) - Date.parse(created_at) : undefined;
}

/** Each argument as text. Undefined where they are no JSON object, or reading them would round a number. */
export function argumentsOf(json: string): [name: string, text: string][] | undefined {
  try {
    const parsed: unknown = JSON.parse(json, (_, value: unknown) => {
      if (Number.isInteger(value) && !Number.isSafeInteger(value)) throw new RangeError();
      return value;
    });
    if (!parsed || typeof parsed !== "object" || Array.isArray(parsed)) return undefined;
    return Object.entries(parsed).map(([name, value]) => [
      name,
      typeof value === "string" ? value : JSON.stringify(value, null, 2),
    ]);
  } catch {
    return undefined;
  }
}

/** The start of a text, for a row. */
export function gist(text: string): string {
  return text.slice(0, 300).replace(/\s+/g, " ").trim();
}

/** What a call is about, such as its command or path. */
export function subjectOf(json: string): string {
  const given = new Map(argumentsOf(json));
  const telling = ["command", "pattern", "path", "question", "query", "name", "url", "number"].find((name) =>
    given.has(name),
  );
  return gist(given.get(telling ?? "") ?? "");
}
