// What traits do to routing now, and how the choices went with and without them.
import { Route } from "lucide-react";
import type { Of } from "../../api/client";
import { useMay, useRead, useTeam } from "../../api/queries";
import { LinkButton } from "../../ui/Button";
import { Checkbox } from "../../ui/Form";
import { count, money, percent } from "../../ui/format";
import { Status } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import { Bar } from "../models/charts";
import { Effects } from "../models/Effects";
import { usePeriod } from "../models/Scoreboard";
import stacked from "../models/stacked.module.css";
import { useOptions } from "../models/useOptions";
import style from "./Atlas.module.css";

type Report = Of<"OverlayReport">;
type Tally = Of<"OverlayTally">;

const COURSES = {
  "": "",
  agreed: "Same model either way",
  moved: "Moved by a trait",
  shadowed: "Would have moved",
  trial: "Tried in spite of a trait",
};

const FIGURES: Column<Tally>[] = [
  {
    name: "Succeeded",
    cell: ({ success_rate, successes, judged }) => (
      <Bar share={success_rate ?? 0}>{judged ? `${count(successes)} of ${count(judged)}` : "no verdict"}</Bar>
    ),
  },
  {
    name: "95% interval",
    kind: "number",
    minor: true,
    cell: ({ low, high }) => low !== undefined && high !== undefined && `${percent(low)} to ${percent(high)}`,
  },
  { name: "Choices", kind: "number", cell: ({ decisions }) => count(decisions) },
  { name: "Cost", kind: "number", minor: true, cell: ({ cost_usd }) => money(cost_usd) },
];

export function Routing() {
  const [days, period] = usePeriod();
  const [option, setOption] = useOptions();
  const [admin, team] = [useMay("admin"), useTeam()];
  const everyone = admin && !!option("everyone");
  const controls = (
    <>
      {admin && team && (
        <Checkbox checked={everyone} onChange={({ target }) => setOption("everyone", target.checked ? "yes" : "")}>
          Everyone's
        </Checkbox>
      )}
      {period}
    </>
  );
  return (
    <Loaded query={useRead("GetOverlayReport", { days, everyone }, { keep: true })}>
      {(report) => (
        <>
          <div className="row wrap">
            <Mode {...report} />
            {admin && <LinkButton href="/settings/server/atlas">Change the mode</LinkButton>}
          </div>
          <Section
            title="With and without traits"
            note={`${everyone ? "Everyone's" : "Your"} routing choices in which a trait bore on a candidate.`}
            actions={controls}
          >
            <Comparison {...report} />
          </Section>
          <Section title="In effect" note={!report.effects.length && "No trait counts against a model now."}>
            <Effects effects={report.effects} named />
            {report.more_effects > 0 && <p className="muted">And {count(report.more_effects)} more.</p>}
          </Section>
        </>
      )}
    </Loaded>
  );
}

function Mode({ mode, acting_support }: Report) {
  const acting = acting_support === "strong" ? "Strong traits" : "Strong and supporting traits";
  const [tone, name, meaning] =
    mode === "on"
      ? (["good", "On", `${acting} change routing. The rest stay in shadow.`] as const)
      : mode === "shadow"
        ? (["accent", "In shadow", "Traits are compared, but change nothing."] as const)
        : (["neutral", "Off", "Routing ignores traits."] as const);
  return (
    <p className={style.lead}>
      <strong>
        <Status tone={tone}>{name}.</Status>
      </strong>{" "}
      {meaning}
    </p>
  );
}

function Comparison({ totals, comparisons, more_comparisons, days }: Report) {
  if (!totals.some(({ decisions }) => decisions)) {
    return (
      <Empty icon={Route} title={`No trait bore on a choice in the last ${days} days`}>
        Choices are compared once a model has a weak trait, in chats that let the router choose.
      </Empty>
    );
  }
  const models = ({ course, without_traits, with_traits, chosen }: Tally) => (
    <span className={style.flowing}>
      {chosen}{" "}
      <span className="muted">
        {course === "agreed"
          ? "either way"
          : chosen === with_traits
            ? `in place of ${without_traits}`
            : `${course === "trial" ? "on trial, " : ""}where traits favour ${with_traits}`}
      </span>
    </span>
  );
  return (
    <div className={`stack ${stacked.stacked}`}>
      <Table
        label="Choices by what traits did"
        rows={totals}
        rowKey={({ course }) => course}
        columns={[{ name: "What traits did", kind: "main", cell: ({ course }) => COURSES[course] }, ...FIGURES]}
      />
      <Table
        label="Choices by model"
        rows={comparisons}
        rowKey={(it) => `${it.course} ${it.without_traits} ${it.with_traits} ${it.chosen}`}
        columns={[{ name: "Who had the work", kind: "main", cell: models }, ...FIGURES]}
      />
      {more_comparisons > 0 && <p className="muted">And {count(more_comparisons)} more.</p>}
    </div>
  );
}
