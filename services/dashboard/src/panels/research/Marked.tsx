import type { Ref } from "react";
import style from "./Answer.module.css";

interface Props {
  text: string;
  /** In code points, as the server counts. */
  start: number;
  end: number;
  ref?: Ref<HTMLElement>;
}

export function Marked({ text, start, end, ref }: Props) {
  const points = Array.from(text);
  const [from, to] = [Math.max(start, 0), Math.min(end, points.length)];
  if (from >= to) return text;
  return (
    <>
      {points.slice(0, from).join("")}
      <mark ref={ref} tabIndex={-1} className={style.marked}>
        {points.slice(from, to).join("")}
      </mark>
      {points.slice(to).join("")}
    </>
  );
}
