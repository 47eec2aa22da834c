import clsx from "clsx";
import type { Of } from "../../api/client";
import { words } from "../../ui/format";
import { Status, type Tone } from "../../ui/Marks";
import style from "./View.module.css";

const CHECK_TONES: Partial<Record<Of<"Check">["status"], Tone>> = {
  running: "accent",
  passed: "good",
  failed: "bad",
  timed_out: "bad",
  interrupted: "warn",
};

export function CheckStatus({ status }: { status: Of<"Check">["status"] }) {
  return <Status tone={CHECK_TONES[status] ?? "neutral"}>{words(status)}</Status>;
}

const GIT_MARKS = {
  conflicted: ["!", style.bad],
  deleted: ["D", style.bad],
  untracked: ["U", style.good],
  added: ["A", style.good],
  renamed: ["R", style.warn],
  modified: ["M", style.warn],
  "has changes": ["•", style.warn],
} as const;

export type GitState = keyof typeof GIT_MARKS;

export function gitState({ area, kind, old_path }: Of<"GitFile">): GitState {
  if (area === "conflicted" || area === "untracked") return area;
  return old_path ? "renamed" : kind === "created" ? "added" : kind === "deleted" ? "deleted" : "modified";
}

export function GitMark({ state }: { state: GitState }) {
  const [letter, tone] = GIT_MARKS[state];
  return (
    <span role="img" aria-label={state} title={words(state)} className={clsx(style.mark, tone)}>
      {letter}
    </span>
  );
}
