// How each place that was searched responded, so that an outage never reads as "nothing found".
import type { Of } from "../../api/client";
import { count } from "../../ui/format";
import { Status, Ticks } from "../../ui/Marks";
import { indexName } from "./names";
import style from "./Research.module.css";

export function Statuses({ statuses }: { statuses: Of<"IndexStatus">[] }) {
  return (
    <ul className={style.statuses} aria-label="Places searched">
      {statuses.map(({ index, state, found, problem }, place) => (
        <li key={place} data-problem={Boolean(problem)}>
          <Status tone={state === "answered" ? "good" : state === "skipped" ? "neutral" : "warn"}>
            {indexName(index)}
          </Status>{" "}
          <span className="muted">
            {state === "answered" ? `${count(found)} found` : state === "skipped" ? "not asked" : "unavailable"}
            {problem && <Ticks text={`: ${problem}`} />}
          </span>
        </li>
      ))}
    </ul>
  );
}
