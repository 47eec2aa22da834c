// How each model has done for this user, by category.

import clsx from "clsx";
import { Trophy } from "lucide-react";
import type { Of } from "../../api/client";
import { useRead } from "../../api/queries";
import { Choices } from "../../ui/Form";
import { count, duration, money, plural, words } from "../../ui/format";
import { Section } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Bar } from "./charts";
import { ModelName } from "./ModelName";
import style from "./Models.module.css";
import stacked from "./stacked.module.css";
import { useOptions } from "./useOptions";

type Standing = Of<"Standing">;

export function usePeriod() {
  const [option, setOption] = useOptions();
  const periods = [7, 30, 90].map((days) => [days, `${days} days`] as const);
  const days = periods.find(([each]) => `${each}` === option("days"))?.[0] ?? 30;
  const control = (
    <Choices label="Period" value={days} options={periods} onChange={(next) => setOption("days", `${next}`)} />
  );
  return [days, control] as const;
}

export function Scoreboard() {
  const [days, period] = usePeriod();
  const board = useRead("GetScoreboard", { days }, { keep: true });
  return (
    <>
      <div className="row wrap">
        <p className={style.lead}>
          Your own results. A run succeeds when it is rated good, or completes and is not undone or rated bad.
        </p>
        {period}
      </div>
      <Loaded query={board}>
        {({ standings }) =>
          standings.length ? (
            [...Map.groupBy(standings, categoryOf)]
              .sort(([, a], [, b]) => tasksOf(b) - tasksOf(a))
              .map(([category, rows]) => (
                <Section key={category} title={category} actions={<Tasks tasks={tasksOf(rows)} />}>
                  <Standings by="model" label={`Results for ${category}`} standings={rows} among={standings} />
                </Section>
              ))
          ) : (
            <Empty icon={Trophy} title={`You called no model in the last ${days} days`}>
              Each run adds to this, and your ratings teach the router.
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}

function Tasks({ tasks }: { tasks: number }) {
  return <span className={style.small}>{plural(tasks, "task")}</span>;
}

function categoryOf({ category }: Standing): string {
  return words(category) || "No category";
}

function tasksOf(standings: Standing[]): number {
  return standings.reduce((sum, { tasks }) => sum + tasks, 0);
}

interface Props {
  by: "model" | "category";
  label: string;
  standings: Standing[];
  /** Those that share the scale of the bars. */
  among?: Standing[];
}

export function Standings({ by, label, standings, among = standings }: Props) {
  const slowest = Math.max(...among.map(({ p50_ms }) => p50_ms ?? 0));
  return (
    <div className={clsx(style.standings, stacked.stacked)}>
      <Table
        label={label}
        rows={standings}
        rowKey={(standing) => standing[by]}
        columns={[
          {
            name: words(by),
            kind: "main",
            cell: (standing) => (
              <span className={style.named}>
                {by === "model" ? <ModelName name={standing.model} /> : categoryOf(standing)}
              </span>
            ),
          },
          {
            name: "Succeeded",
            cell: ({ success_rate, successes, tasks }) => (
              <Bar share={success_rate ?? 0}>{tasks ? `${count(successes)} of ${count(tasks)}` : "no verdict"}</Bar>
            ),
          },
          {
            name: "Median call",
            minor: true,
            cell: ({ p50_ms }) => (
              <Bar tone="second" share={(p50_ms ?? 0) / slowest}>
                {p50_ms === undefined ? "no answer" : duration(p50_ms)}
              </Bar>
            ),
          },
          { name: "p99", kind: "number", minor: true, cell: ({ p99_ms }) => p99_ms !== undefined && duration(p99_ms) },
          {
            name: "Calls",
            kind: "number",
            minor: true,
            cell: ({ calls, failed_calls }) => count(calls) + (failed_calls ? ` (${count(failed_calls)} failed)` : ""),
          },
          {
            name: "Per success",
            kind: "number",
            cell: ({ cost_usd, cost_per_success_usd: each }) =>
              cost_usd === undefined ? "unknown" : each === undefined ? "none" : money(each),
          },
        ]}
      />
    </div>
  );
}
