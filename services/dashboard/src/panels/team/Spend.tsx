// What each user's model calls have cost, over a range of days.
import { Coins } from "lucide-react";
import { Link } from "wouter";
import { call, type Of } from "../../api/client";
import { useMay, useRead } from "../../api/queries";
import { Field, Input, Select } from "../../ui/Form";
import { cost, count, plural, words } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import style from "./Audit.module.css";
import { Export } from "./Export";
import { useFilters } from "./useFilters";

const MOST_ROWS = 500;

export function Spend() {
  const { get, bind } = useFilters();
  const admin = useMay("admin");
  const today = new Date().toISOString().slice(0, 10);
  const last_day = get("to") || today;
  const first_day = get("from") || `${last_day.slice(0, 8)}01`;
  const user = admin ? get("user") : "";
  const groupings: Of<"UsageReport">["by"][] = admin && !user ? ["user", "day", "model"] : ["model", "day"];
  const by = groupings.find((each) => each === get("by")) ?? groupings[0] ?? "model";
  const range = { first_day, last_day, ...(user && { user }) };
  const query = useRead(admin ? "GetServerUsage" : "GetUsage", { ...range, by, limit: MOST_ROWS }, { keep: true });
  const only = (name: string) => `/team/spend?${new URLSearchParams({ user: name, from: first_day, to: last_day })}`;
  return (
    <div className="stack">
      <div className="row wrap">
        <p className={style.lead}>Days are in UTC. An export has a row for each day, user and model.</p>
        <Export
          name={`spend-${first_day}-to-${last_day}`}
          read={(piece) => call(admin ? "ExportServerUsage" : "ExportUsage", { ...range, ...piece })}
        />
      </div>
      <div className={style.filters}>
        <Field label="From">
          <Input type="date" {...bind("from", first_day)} />
        </Field>
        <Field label="To">
          <Input type="date" {...bind("to", last_day)} />
        </Field>
        {admin && (
          <Field label="User">
            <Input {...bind("user")} placeholder="Everyone" />
          </Field>
        )}
        <Field label="Group by">
          <Select {...bind("by")} value={by}>
            {groupings.map((each) => (
              <option key={each} value={each}>
                {words(each)}
              </option>
            ))}
          </Select>
        </Field>
      </div>
      <Loaded query={query}>
        {({ total, rows, more_rows, by: shownBy }) =>
          total?.calls ? (
            <>
              <Figures
                figures={[
                  ["Cost", cost(total)],
                  ["Calls", count(total.calls)],
                  ["Tokens", count(total.input_tokens + total.output_tokens)],
                ]}
              />
              <Table
                label={`Spend by ${shownBy}`}
                rows={rows}
                rowKey={({ name }) => name}
                columns={[
                  {
                    name: words(shownBy),
                    kind: "main",
                    cell: ({ name }) => (shownBy === "user" ? <Link href={only(name)}>{name}</Link> : name),
                  },
                  { name: "Calls", kind: "number", cell: (row) => count(row.calls) },
                  { name: "Input", kind: "number", minor: true, cell: (row) => count(row.input_tokens) },
                  { name: "Output", kind: "number", minor: true, cell: (row) => count(row.output_tokens) },
                  { name: "Cost", kind: "number", cell: cost },
                ]}
              />
              {more_rows > 0 && <p className="muted">The total and the export have {plural(more_rows, "more row")}.</p>}
            </>
          ) : (
            <Empty icon={Coins} title="No model calls on these days" />
          )
        }
      </Loaded>
    </div>
  );
}
