// Where in the waterfall each moment is. A long wait is drawn short, or it would leave no room for the work.
import type { Step } from "./steps";

const LONGEST_GAP_SHARE = 0.15;
const SHORT_GAP_MS = 1000;

type Span = [start: number, end: number];

/** The times at which any of the steps was going on, with none counted twice. */
function covered(steps: Step[], now: number): Span[] {
  const spans = steps.flatMap(({ start, end = now }): Span[] => (start === undefined ? [] : [[start, end]]));
  const joined: Span[] = [];
  for (const [start, end] of spans.sort((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else joined.push([start, end]);
  }
  return joined;
}

const length = (spans: Span[]) => spans.reduce((sum, [start, end]) => sum + end - start, 0);

export function timeIn(steps: Step[], now: number, ...kinds: Step["kind"][]): number {
  return length(
    covered(
      steps.filter(({ kind }) => kinds.includes(kind)),
      now,
    ),
  );
}

export interface Scale {
  /** From 0 to 1. */
  at: (time: number) => number;
  /** Some of this stretch is drawn short. */
  shortens: (start: number, end: number) => boolean;
}

export function scaleOf(steps: Step[], now: number): Scale {
  const work = covered(
    steps.filter(({ kind }) => kind !== "wait"),
    now,
  );
  const first = work[0]?.[0] ?? now;
  const longest = Math.max(length(work) * LONGEST_GAP_SHARE, SHORT_GAP_MS);
  const gaps = work
    .map(([, end], place): Span => [end, work[place + 1]?.[0] ?? now])
    .filter(([start, end]) => end - start > longest);
  const drawn = (time: number) =>
    gaps.reduce((left, [start, end]) => {
      const passed = Math.min(Math.max(time - start, 0), end - start);
      return left - passed * (1 - longest / (end - start));
    }, time - first);
  const whole = Math.max(drawn(now), 1);
  return {
    at: (time) => drawn(time) / whole,
    shortens: (start, end) => gaps.some(([from, to]) => start < to && end > from),
  };
}
