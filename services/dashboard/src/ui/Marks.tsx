// Small things that stand in a line of text.
import clsx from "clsx";
import type { ReactNode } from "react";
import type { Of } from "../api/client";
import { words } from "./format";
import style from "./Marks.module.css";

export type Tone = "neutral" | "accent" | "good" | "warn" | "bad";

export function Badge({ tone = "neutral", children }: { tone?: Tone; children: ReactNode }) {
  return <span className={clsx(style.badge, style[tone])}>{children}</span>;
}

/** A dot and a word, so that colour is never the only sign. */
export function Status({ tone, children }: { tone: Tone; children: ReactNode }) {
  return (
    <span className={style.status}>
      <span className={clsx(style.dot, style[tone])} />
      {children}
    </span>
  );
}

const RUN_TONES: Partial<Record<Of<"Run">["status"], Tone>> = {
  running: "accent",
  waiting: "warn",
  completed: "good",
  failed: "bad",
};

export function RunStatus({ status }: { status: Of<"Run">["status"] }) {
  return <Status tone={RUN_TONES[status] ?? "neutral"}>{words(status)}</Status>;
}

export function Key({ children }: { children: ReactNode }) {
  return <kbd className={style.key}>{children}</kbd>;
}

export const COMMAND_KEY = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";

/** By the clock, since "3 minutes ago" would need a timer to stay true. */
export function Time({ at }: { at: string | undefined }) {
  if (!at) return null;
  const [then, now] = [new Date(at), new Date()];
  const day = { month: "short", day: "numeric" } as const;
  const clock = { hour: "numeric", minute: "2-digit" } as const;
  const thisYear = then.toDateString() === now.toDateString() ? clock : { ...day, ...clock };
  return (
    <time dateTime={at} title={then.toLocaleString()} className={style.time}>
      {then.toLocaleString(undefined, then.getFullYear() === now.getFullYear() ? thisYear : { dateStyle: "medium" })}
    </time>
  );
}

/** A sentence from the server, in which commands stand between backticks. */
export function Ticks({ text }: { text: string }) {
  return text.split(/`([^`\n]+)`/).map((piece, place) => (place % 2 ? <code key={place}>{piece}</code> : piece));
}
