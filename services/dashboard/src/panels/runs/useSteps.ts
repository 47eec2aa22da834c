import { useQuery } from "@tanstack/react-query";
import { useEffect, useReducer } from "react";
import { call, type Of } from "../../api/client";
import { follow } from "../../api/live";
import { type Event, Steps } from "./steps";

export async function* storedEvents(run_id: string, signal?: AbortSignal): AsyncGenerator<Event> {
  for (let after_seq = 0, more = true; more; ) {
    const page = await call("ReadLog", { run_id, after_seq }, signal);
    yield* page.events;
    after_seq = page.events.at(-1)?.seq ?? after_seq;
    more = page.more;
  }
}

/** Reads the log once, and then follows the run. The steps change in place, and the caller renders once a frame. */
export function useSteps({ run_id, created_at = "" }: Of<"Run">) {
  const [, render] = useReducer((renders: number) => renders + 1, 0);
  const query = useQuery({
    queryKey: ["steps", run_id],
    queryFn: async ({ signal }) => {
      const steps = new Steps(Date.parse(created_at));
      for await (const event of storedEvents(run_id, signal)) steps.add(event);
      return steps;
    },
    meta: { fixed: true },
  });
  const steps = query.data;
  useEffect(() => {
    if (!steps || steps.finished) return;
    let frame = 0;
    const stop = follow(run_id, steps.seq, (event) => {
      steps.add(event);
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(render);
    });
    return () => {
      stop();
      cancelAnimationFrame(frame);
    };
  }, [run_id, steps]);
  return query;
}

/** The present while the run goes on, so that its open steps grow. It asks the server nothing. */
export function useNow(steps: Steps): number {
  const [, tick] = useReducer((ticks: number) => ticks + 1, 0);
  useEffect(() => {
    if (steps.finished) return;
    const clock = setInterval(tick, 1000);
    return () => clearInterval(clock);
  }, [steps.finished]);
  return steps.finished ? steps.latest : Math.max(Date.now(), steps.latest);
}
