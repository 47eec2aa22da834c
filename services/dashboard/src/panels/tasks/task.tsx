// How a task reads, wherever it is shown.
import type { Of } from "../../api/client";
import { visible, words } from "../../ui/format";
import { Badge, Status, type Tone } from "../../ui/Marks";

export type Task = Of<"Task">;

export const LANES = ["Needs you", "Working", "Queued", "Finished"] as const;
export type Lane = (typeof LANES)[number];

export const PRIORITIES = ["urgent", "high", "normal", "low"] as const;

const TONES: Partial<Record<Task["status"], Tone>> = {
  running: "accent",
  checking: "accent",
  blocked: "warn",
  stuck: "warn",
  completed: "good",
  failed: "bad",
};

export function isFinished({ status }: Task): boolean {
  return status === "completed" || status === "failed" || status === "cancelled";
}

export function laneOf(task: Task): Lane {
  if (isFinished(task)) return "Finished";
  if (task.needs_person || task.status === "stuck") return "Needs you";
  return task.status === "running" || task.status === "checking" ? "Working" : "Queued";
}

export function titleOf({ name, prompt }: Task): string {
  return visible(name || prompt.slice(0, 200).replace(/\s+/g, " ").trim());
}

export function TaskStatus({ task }: { task: Task }) {
  if (task.needs_person && !isFinished(task)) return <Status tone="warn">Asks you</Status>;
  return <Status tone={TONES[task.status] ?? "neutral"}>{words(task.status)}</Status>;
}

export function Priority({ task: { priority } }: { task: Task }) {
  if (!priority || priority === "normal") return null;
  return <Badge tone={({ urgent: "bad", high: "warn", low: "neutral" } as const)[priority]}>{words(priority)}</Badge>;
}
