// What model calls have cost: against today's budgets, by day, and by model, provider or user.
import { Coins } from "lucide-react";
import type { Of } from "../../api/client";
import { useMay, useRead } from "../../api/queries";
import { LinkButton } from "../../ui/Button";
import { Choices } from "../../ui/Form";
import { cost, count, money, percent, plural, words } from "../../ui/format";
import { Badge } from "../../ui/Marks";
import { Card, Figures, Section } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Bar, Columns } from "./charts";
import { ModelName } from "./ModelName";
import style from "./Models.module.css";
import { Notes } from "./Notes";
import { usePeriod } from "./Scoreboard";
import { useOptions } from "./useOptions";

const DAY_MS = 86_400_000;
const MOST_ROWS = 500;
// From here on, runs give a notice too.
const NEARLY_SPENT = 0.8;

type Report = Of<"UsageReport">;

export function Spend() {
  const [option, setOption] = useOptions();
  const [days, period] = usePeriod();
  const admin = useMay("admin");
  const everyone = admin && option("who") === "all";
  const groupings = (["model", "provider", "user"] as const).filter((each) => everyone || each !== "user");
  const by = groupings.find((each) => each === option("by")) ?? "model";
  const rpc = everyone ? "GetServerUsage" : "GetUsage";
  const daily = useRead(rpc, { by: "day", days, limit: days }, { keep: true });
  const grouped = useRead(rpc, { by, days, limit: MOST_ROWS }, { keep: true });
  const grouping = (
    <Choices
      label="Group by"
      value={by}
      options={groupings.map((each) => [each, words(each)] as const)}
      onChange={(next) => setOption("by", next)}
    />
  );
  return (
    <>
      <div className="row wrap">
        <p className={style.lead}>{everyone ? "All users'" : "Your"} model calls. Days are in UTC.</p>
        {admin && (
          <Choices
            label="Whose calls"
            value={everyone ? "all" : ""}
            options={[
              ["", "Mine"],
              ["all", "Everyone's"],
            ]}
            onChange={(next) => setOption("who", next)}
          />
        )}
        {period}
      </div>
      <Loaded query={daily}>
        {(report) => (
          <>
            <Notes notes={[report.settings_problem]} />
            {report.total?.calls ? (
              <ByDay report={report} total={report.total} everyone={everyone} />
            ) : (
              <Empty icon={Coins} title={`No model calls in the last ${days} days`}>
                What runs cost will show here, by day and by model.
              </Empty>
            )}
            <Budgets report={report} admin={admin} />
            {report.rows.length > 0 && (
              <Section title={`By ${by}`} actions={grouping}>
                <Loaded query={grouped}>{(groups) => <Rows report={groups} />}</Loaded>
              </Section>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}

function ByDay({ report, total, everyone }: { report: Report; total: Of<"UsageRow">; everyone: boolean }) {
  const rows = new Map(report.rows.map((row) => [row.name, row]));
  const points = [];
  for (let time = Date.parse(report.first_day); time <= Date.parse(report.last_day); time += DAY_MS) {
    const row = rows.get(new Date(time).toISOString().slice(0, 10));
    points.push({
      name: new Date(time).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" }),
      value: row?.cost_usd ?? 0,
      text: row ? `${cost(row)} for ${plural(row.calls, "call")}` : "no calls",
    });
  }
  // Of those that cover these calls, the one that stops them first.
  const [budget] = report.budgets
    .filter(({ kind }) => kind === "day" || (kind === "user" && !everyone))
    .sort((a, b) => a.limit_usd - b.limit_usd);
  const limit = budget && {
    value: budget.limit_usd,
    name: budget.kind === "user" ? "Your daily budget" : "Daily budget for all",
  };
  return (
    <Card className={style.spend}>
      <Figures
        figures={[
          ["Spent", cost(total)],
          ["Today", cost(rows.get(report.last_day) ?? { cost_usd: 0 })],
          ["Calls", count(total.calls)],
          ["Tokens", count(total.input_tokens + total.output_tokens)],
          ["Input from cache", percent(total.cached_tokens / (total.input_tokens || 1))],
        ]}
      />
      <Columns key={points.length} label="Spend by day" points={points} format={money} limit={limit} />
      <details className={style.more}>
        <summary>Show the days as a table</summary>
        <Rows report={report} />
      </details>
    </Card>
  );
}

function Budgets({ report: { budgets, run_usd }, admin }: { report: Report; admin: boolean }) {
  const unlimited = budgets.every(({ kind }) => kind === "exploration") && "No daily budget is set.";
  return (
    <Section
      title="Today's budgets"
      note={[unlimited, run_usd !== undefined && `Each run may spend ${money(run_usd)}.`].filter(Boolean).join(" ")}
      actions={admin && <LinkButton href="/settings/server/budget">Set budgets</LinkButton>}
    >
      <ul className={style.budgets} aria-label="Budgets">
        {budgets.map((budget) => (
          <Budget key={`${budget.kind} ${budget.name}`} budget={budget} />
        ))}
      </ul>
    </Section>
  );
}

function Budget({ budget: { kind, name, limit_usd, spent_usd, reserved_usd } }: { budget: Of<"BudgetState"> }) {
  const share = limit_usd ? spent_usd / limit_usd : 1;
  const tone = share >= 1 ? "bad" : share >= NEARLY_SPENT ? "warn" : undefined;
  return (
    <li>
      <div className="row">
        <strong className="clip grow">{kind === "day" ? "All calls" : `${words(kind)} ${name}`}</strong>
        {tone ? <Badge tone={tone}>{share >= 1 ? "Nothing left" : `${percent(share)} spent`}</Badge> : percent(share)}
      </div>
      <Bar share={share} extra={reserved_usd / limit_usd} tone={tone} />
      <span className={style.small}>
        {money(spent_usd)} of {money(limit_usd)}
        {reserved_usd > 0 && `, and ${money(reserved_usd)} reserved for calls under way`}
      </span>
    </li>
  );
}

function Rows({ report: { by, rows, more_rows } }: { report: Report }) {
  const most = Math.max(...rows.map(({ cost_usd }) => cost_usd));
  return (
    <>
      <Table
        label={`Spend by ${by}`}
        rows={rows}
        rowKey={({ name }) => name}
        columns={[
          {
            name: words(by),
            kind: "main",
            cell: ({ name }) => (
              <span className={style.named}>{by === "model" ? <ModelName name={name} /> : name}</span>
            ),
          },
          { name: "Cost", cell: (row) => <Bar share={row.cost_usd / most}>{cost(row)}</Bar> },
          { name: "Calls", kind: "number", minor: true, cell: ({ calls }) => count(calls) },
          { name: "Tokens in", kind: "number", minor: true, cell: ({ input_tokens }) => count(input_tokens) },
          { name: "Tokens out", kind: "number", minor: true, cell: ({ output_tokens }) => count(output_tokens) },
        ]}
      />
      {more_rows > 0 && <p className={style.small}>{count(more_rows)} more cost less, and count in the total.</p>}
    </>
  );
}
