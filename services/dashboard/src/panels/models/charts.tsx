// Charts in plain CSS. Each figure is also there as text, so that neither length nor colour is the only sign.
import clsx from "clsx";
import { type KeyboardEvent, type ReactNode, useState } from "react";
import style from "./charts.module.css";

function length(share: number): string {
  return `${Math.max(0, Math.min(share || 0, 1)) * 100}%`;
}

interface BarProps {
  share: number;
  /** A further part, which is hatched. */
  extra?: number;
  tone?: "second" | "warn" | "bad";
  children?: ReactNode;
}

/** A bar that is `share` of the room, and its figure. */
export function Bar({ share, extra = 0, tone, children }: BarProps) {
  return (
    <span className={clsx(style.bar, tone && style[tone])}>
      <span className={style.track} aria-hidden>
        {share > 0 && <span className={style.fill} style={{ width: length(share) }} />}
        {extra > 0 && <span className={style.hatched} style={{ width: length(Math.min(extra, 1 - share)) }} />}
      </span>
      {children && <span className={style.figure}>{children}</span>}
    </span>
  );
}

interface ColumnsProps {
  label: string;
  points: { name: string; value: number; text: string }[];
  format: (value: number) => string;
  limit?: { value: number; name: string };
}

/** The pointer or the arrow keys pick a column, whose figures are then shown and read out. */
export function Columns({ label, points, format, limit }: ColumnsProps) {
  const last = points.length - 1;
  const [picked, pick] = useState(last);
  const place = Math.min(picked, last);
  const highest = Math.max(...points.map(({ value }) => value));
  // A limit far above the columns would flatten them.
  const line = limit && limit.value <= highest * 5 ? limit : undefined;
  const top = roundUp(Math.max(highest, line?.value ?? 0));
  function press(event: KeyboardEvent) {
    const steps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, Home: -last, End: last };
    if (!(event.key in steps)) return;
    event.preventDefault();
    pick(Math.max(0, Math.min(last, place + steps[event.key as keyof typeof steps])));
  }
  return (
    <div className={style.chart}>
      <div className={style.readout}>
        <span>
          <strong>{points[place]?.name}</strong> {points[place]?.text}
        </span>
        {limit && (
          <span className={clsx("muted", line && style.legend)}>
            {limit.name}: {format(limit.value)}
          </span>
        )}
      </div>
      <div className={style.scale} aria-hidden>
        <span>{format(top)}</span>
        <span>{format(top / 2)}</span>
        <span>{format(0)}</span>
      </div>
      <div
        className={style.plot}
        role="slider"
        tabIndex={0}
        aria-label={label}
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={place}
        aria-valuetext={`${points[place]?.name}: ${points[place]?.text}`}
        onKeyDown={press}
      >
        {points.map(({ name, value }, index) => (
          <div key={name} className={clsx(index === place && style.picked)} onPointerEnter={() => pick(index)}>
            {value > 0 && <span style={{ height: length(value / top) }} />}
          </div>
        ))}
        {line && <span className={style.limit} style={{ bottom: length(line.value / top) }} />}
      </div>
      <div className={style.axis} aria-hidden>
        <span>{points[0]?.name}</span>
        <span>{points[last >> 1]?.name}</span>
        <span>{points[last]?.name}</span>
      </div>
    </div>
  );
}

/** To a number whose half is round too. */
export function roundUp(value: number): number {
  if (!value) return 1;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}
