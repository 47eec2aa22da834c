// A run's steps as a waterfall, with the chosen step's details beside it, or in its place where there is no room.
import { useVirtualizer } from "@tanstack/react-virtual";
import clsx from "clsx";
import { Boxes, Flag, Hourglass, Info, type LucideIcon, Route, ShieldCheck, Shrink, User, Wrench } from "lucide-react";
import { type KeyboardEvent, useEffect, useRef } from "react";
import { Link, useLocation } from "wouter";
import type { Of } from "../../api/client";
import { cost, count, duration, money, visible } from "../../ui/format";
import { Badge } from "../../ui/Marks";
import { Figures } from "../../ui/Page";
import { Empty, Spinner } from "../../ui/States";
import { Details } from "./Details";
import { type Scale, scaleOf, timeIn } from "./scale";
import type { Step, Steps } from "./steps";
import style from "./Timeline.module.css";
import { useNow } from "./useSteps";

const ROW_PIXELS = 32;
const ICONS: Record<Step["kind"], LucideIcon> = {
  check: ShieldCheck,
  request: User,
  route: Route,
  model: Boxes,
  summary: Shrink,
  tool: Wrench,
  wait: Hourglass,
  note: Info,
  end: Flag,
};

export function Timeline({ run, steps, stepId }: { run: Of<"Run">; steps: Steps; stepId?: string }) {
  const now = useNow(steps);
  const list = steps.list();
  // A link to a model call that was under way still leads to it afterwards.
  const chosen = list.findIndex(({ id, call }) => id === stepId || `call-${call}` === stepId);
  if (!list.length) return <Empty title="Waiting for a worker">Its steps appear here as they happen.</Empty>;
  const spent = (name: string, ...kinds: Step["kind"][]) => {
    const time = timeIn(list, now, ...kinds);
    return [name, time ? duration(time) : "None"] as const;
  };
  return (
    <div className={clsx(style.timeline, stepId && style.open)}>
      <div className={style.steps}>
        <div className={style.figures}>
          <Figures
            figures={[
              ["Time", duration(now - (list[0]?.start ?? now))],
              spent("In models", "model", "summary"),
              spent("In tools", "tool"),
              spent("Waiting", "wait"),
              ["Tokens", count(run.input_tokens + run.output_tokens)],
              ["Cost", cost(run)],
            ]}
          />
        </div>
        <Waterfall runId={run.run_id} list={list} chosen={chosen} now={now} live={!steps.finished} />
      </div>
      <Details run={run} list={list} chosen={stepId ? chosen : undefined} draft={steps.draft} now={now} />
    </div>
  );
}

interface WaterfallProps {
  runId: string;
  list: Step[];
  chosen: number;
  now: number;
  live: boolean;
}

function Waterfall({ runId, list, chosen, now, live }: WaterfallProps) {
  const [, navigate] = useLocation();
  const box = useRef<HTMLDivElement>(null);
  const atEnd = useRef(live);
  const lastChosen = useRef(-1);
  const rows = useVirtualizer({
    count: list.length,
    getScrollElement: () => box.current,
    estimateSize: () => ROW_PIXELS,
    overscan: 10,
  });
  useEffect(() => {
    if (chosen < 0 && atEnd.current) rows.scrollToIndex(list.length - 1);
  }, [rows, chosen, list.length]);
  useEffect(() => {
    const closed = chosen < 0 && lastChosen.current >= 0;
    const place = closed ? lastChosen.current : chosen;
    lastChosen.current = chosen;
    if (place < 0) return;
    const focus = closed || box.current?.contains(document.activeElement);
    rows.scrollToIndex(place);
    // The row is drawn once the list has scrolled.
    const row = () => box.current?.querySelector<HTMLElement>(`[aria-posinset="${place + 1}"] a`);
    if (focus) requestAnimationFrame(() => requestAnimationFrame(() => row()?.focus()));
  }, [rows, chosen]);

  const move = (event: KeyboardEvent) => {
    const focused = Number((event.target as Element).closest("li")?.ariaPosInSet) - 1;
    const from = chosen < 0 ? focused : chosen;
    const step = list[{ ArrowDown: from + 1, ArrowUp: from - 1, Home: 0, End: list.length - 1 }[event.key] ?? -1];
    if (!step) return;
    event.preventDefault();
    navigate(`/runs/${runId}/steps/${step.id}`, { replace: true });
  };
  const scale = scaleOf(list, now);
  return (
    <>
      <div className={clsx(style.row, style.head)} aria-hidden>
        <span>Step</span>
        <span className={style.track} />
        <span>Time</span>
        <span className={style.tokens}>Tokens</span>
        <span className={style.cost}>Cost</span>
      </div>
      <div
        ref={box}
        className={style.scroll}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
          atEnd.current = scrollHeight - scrollTop - clientHeight < 2 * ROW_PIXELS;
        }}
      >
        <ol aria-label="Steps" style={{ height: rows.getTotalSize() }} onKeyDown={move}>
          {rows.getVirtualItems().map(({ index, start }) => {
            const step = list[index] as Step;
            return (
              <li
                key={step.call ? `call-${step.call}` : step.id}
                style={{ top: start, height: ROW_PIXELS }}
                aria-posinset={index + 1}
                aria-setsize={list.length}
              >
                <Link
                  href={`/runs/${runId}/steps/${step.id}`}
                  className={clsx(style.row, style[step.kind], step.trouble && style.trouble)}
                  aria-current={index === chosen || undefined}
                >
                  <Cells step={step} scale={scale} now={now} />
                </Link>
              </li>
            );
          })}
        </ol>
      </div>
    </>
  );
}

function Cells({ step, scale, now }: { step: Step; scale: Scale; now: number }) {
  const { kind, start, end = now, usage } = step;
  const Icon = ICONS[kind];
  const working = start !== undefined && step.end === undefined && kind !== "wait";
  const short = start !== undefined && kind === "wait" && scale.shortens(start, end);
  const timed = start !== undefined && (end > start || kind === "tool");
  return (
    <>
      <span className={style.what}>
        {working ? <Spinner /> : <Icon />}
        <span className={style.name}>{visible(step.name)}</span>{" "}
        {step.trouble && <Badge tone="bad">{step.trouble}</Badge>}{" "}
        <span className="muted clip">{visible(step.about)}</span>
      </span>{" "}
      <span className={style.track}>
        {start !== undefined && (
          <span
            className={clsx(style.bar, short && style.short)}
            title={short ? "This wait is drawn shorter than it was" : undefined}
            style={{ left: `${scale.at(start) * 100}%`, right: `${(1 - scale.at(end)) * 100}%` }}
          />
        )}
      </span>
      <span>{start === undefined ? "to come" : timed && duration(end - start)}</span>{" "}
      <span className={style.tokens}>
        {usage && (
          <>
            {count(usage.input_tokens + usage.output_tokens)}
            <span className="unseen"> tokens</span>
          </>
        )}
      </span>{" "}
      <span className={style.cost}>{usage && (usage.unpriced ? "unknown" : money(usage.cost_usd))}</span>
    </>
  );
}
