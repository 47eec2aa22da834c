// The runs that wait on a question or at a limit, oldest first.
import { useQueries } from "@tanstack/react-query";
import { call, type Of } from "../../api/client";
import { useLive } from "../../api/live";
import { useRead } from "../../api/queries";

// What a run waits on is among its last few events. After an answer, it waits for something other than a person.
const TAIL = 10;
const WAITS = ["question_asked", "run_paused", "approval_requested", "answered"];

export interface Asking {
  run: Of<"Run">;
  /** Unset where the run's log could not be read. */
  asked?: Extract<Of<"Event">, { type: "question_asked" | "run_paused" }>;
}

/** Every open question and pause, oldest first. */
export function useQuestions(enabled = true): Of<"Need">[] {
  const needs = useRead("ListAttention", { waiting: true, limit: 500 }, { enabled }).data?.needs ?? [];
  return needs.filter(({ kind }) => kind === "question" || kind === "pause").toReversed();
}

/** Those of child agents and tasks, whose runs the feed's snapshot leaves out. */
export function useAgentsAsking(): Of<"Need">[] {
  const own = useLive(({ runs }) => runs).filter((run) => !run.parent_run_id && !run.task_id);
  return useQuestions().filter((need) => need.agent && !own.some(({ run_id }) => run_id === need.run_id));
}

export function useAsking(): Asking[] {
  const { runs, approvals } = useLive();
  const held = new Set(approvals.map(({ run_id }) => run_id));
  const waiting = runs
    .filter((run) => run.status === "waiting" && !held.has(run.run_id) && !run.parent_run_id && !run.task_id)
    .toReversed();
  const logs = useQueries({
    queries: waiting.map(({ run_id, last_seq }) => ({
      queryKey: ["what a run waits on", run_id, last_seq],
      queryFn: async () => {
        const { events } = await call("ReadLog", { run_id, after_seq: Math.max(last_seq - TAIL, 0) });
        return events.findLast(({ type }) => WAITS.includes(type)) ?? null;
      },
      meta: { fixed: true },
    })),
  });
  return waiting.flatMap((run, place) => {
    const asked = logs[place]?.data;
    if (asked?.type === "question_asked" || asked?.type === "run_paused") return { run, asked };
    return logs[place]?.error ? { run } : [];
  });
}
