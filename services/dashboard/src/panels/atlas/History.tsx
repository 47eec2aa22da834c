// A trait over time: the estimate with its interval, what each window measured, and where it drifted.
import { type KeyboardEvent, type PointerEvent, useState } from "react";
import type { Reply } from "../../api/client";
import { plural } from "../../ui/format";
import { roundUp } from "../models/charts";
import style from "./History.module.css";
import { amount, figure, interval, reading, type Trait } from "./traits";

type Point = Reply<"GetAtlasProfile">["history"][number];

const when = ({ time }: Point) =>
  new Date(time ?? 0).toLocaleString(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

/** The pointer or the arrow keys pick a window, whose figures are then shown and read out. */
export function History({ trait, points }: { trait: Trait; points: Point[] }) {
  const last = points.length - 1;
  const [picked, pick] = useState(Number.POSITIVE_INFINITY);
  const place = Math.min(picked, last);
  const point = points[place];
  if (!point) return null;
  const show = (value: number) => figure(trait, value);
  // The interval of a lower bound has no top, so it runs to that of the chart.
  const highest = Math.max(...points.flatMap((each) => [each.at_least ? each.value * 1.2 : each.high, each.measured]));
  const top = trait.type === "rate" ? 1 : roundUp(highest);
  // Windows stand evenly apart, since a burst of them would otherwise fall on one spot.
  const x = (index: number) => ((index + 0.5) / points.length) * 100;
  const y = (value: number) => 100 - Math.min(value / top, 1) * 100;
  const line = (key: "value" | "low" | "high") => [
    `0,${y(points[0]?.[key] ?? 0)}`,
    ...points.map((each, index) => `${x(index)},${y(each[key])}`),
    `100,${y(points[last]?.[key] ?? 0)}`,
  ];
  const text = [
    `${reading(trait, point)} (${interval(trait, point)}).`,
    `The window measured ${amount(trait, point.measured)} in ${plural(point.samples, "sample")}.`,
    point.drifted ? "It drifted here." : "",
  ].join(" ");

  function press(event: KeyboardEvent) {
    const steps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, Home: -last, End: last };
    if (!(event.key in steps)) return;
    event.preventDefault();
    pick(Math.max(0, Math.min(last, place + steps[event.key as keyof typeof steps])));
  }
  function move({ clientX, currentTarget }: PointerEvent) {
    const { left, width } = currentTarget.getBoundingClientRect();
    pick(Math.max(0, Math.floor(((clientX - left) / width) * points.length)));
  }
  return (
    <div className={style.history}>
      <div className={style.scale} aria-hidden>
        <span>{show(top)}</span>
        <span>{show(top / 2)}</span>
        <span>{show(0)}</span>
      </div>
      <div
        className={style.plot}
        role="slider"
        tabIndex={0}
        aria-label={`History of ${trait.title}`}
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={place}
        aria-valuetext={`${when(point)}: ${text}`}
        onKeyDown={press}
        onPointerMove={move}
        onPointerDown={move}
      >
        <span className={style.picked} style={{ left: `${x(place)}%` }} />
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden>
          <polygon points={[...line("high"), ...line("low").reverse()].join(" ")} />
          <polyline points={line("value").join(" ")} />
        </svg>
        {points.map(({ window_id, measured, drifted }, index) => (
          <span
            key={window_id}
            className={drifted ? style.drift : style.dot}
            style={{ left: `${x(index)}%`, top: `${y(measured)}%` }}
          />
        ))}
      </div>
      <div className={style.axis} aria-hidden>
        <span>{points[0] && when(points[0])}</span>
        <span>{last > 0 && points[last] && when(points[last])}</span>
      </div>
      <p className={style.readout}>
        <strong>{when(point)}</strong> {text}
      </p>
      <ul className={style.legend} aria-hidden>
        <li>
          <span className={style.band} /> Estimate, with its 95% interval
        </li>
        <li>
          <span className={style.dot} /> A window
        </li>
        <li>
          <span className={style.drift} /> Drift
        </li>
      </ul>
    </div>
  );
}
