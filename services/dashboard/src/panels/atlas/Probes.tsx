// The probes that have run, and one as it runs.
import { CircleStop, FlaskConical } from "lucide-react";
import { Link } from "wouter";
import { call, type Of } from "../../api/client";
import { useMay, usePages, useRead } from "../../api/queries";
import { Action, LinkButton } from "../../ui/Button";
import { count, money, percent, words } from "../../ui/format";
import { Badge, Status, Time } from "../../ui/Marks";
import { Card, Facts, Page, Section } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Bar } from "../models/charts";
import { useOptions } from "../models/useOptions";
import { Item, List } from "../research/parts";
import style from "./Atlas.module.css";
import { newProbeUrl, probeUrl, profileUrl, traitsUrl } from "./links";
import { Cautions, Digest } from "./parts";
import { amount, interval, modelOf, reading, type Trait, useTraits } from "./traits";

type Probe = Of<"ProbeRun">;

const TONES = { "": "neutral", running: "accent", completed: "good", failed: "bad", cancelled: "neutral" } as const;
const STOPPING = { title: "Stop this probe?", detail: "What it has measured so far is not used.", verb: "Stop it" };

const progressOf = ({ tasks, tasks_done }: Probe) => `${count(tasks_done)} of ${count(tasks)} tasks`;

export function Probes() {
  const query = usePages("ListProbes", {}, (page) => page.probes);
  const admin = useMay("admin");
  const empty = (
    <Empty icon={FlaskConical} title="No model has been probed">
      A probe gives a model generated tasks, and scores them by code. {!admin && "An admin can start one."}
      {admin && (
        <LinkButton look="primary" href={newProbeUrl()}>
          Probe your first model
        </LinkButton>
      )}
    </Empty>
  );
  return (
    <>
      <Loaded query={query} empty={empty}>
        {(probes) => (
          <List label="Probes">
            {probes.map((probe) => (
              <Item
                key={probe.probe_id}
                name={modelOf(probe)}
                href={probeUrl(probe.probe_id)}
                marks={probe.scheduled && <Badge>Scheduled</Badge>}
                aside={<Status tone={TONES[probe.status]}>{words(probe.status)}</Status>}
              >
                <span className={style.small}>
                  <Time at={probe.created_at} /> · {progressOf(probe)}
                  {probe.cost_usd > 0 && ` · ${money(probe.cost_usd)}`}
                </span>
              </Item>
            ))}
          </List>
        )}
      </Loaded>
      <More query={query} />
    </>
  );
}

export function ProbePage({ id }: { id: string }) {
  const query = useRead("GetProbe", { probe_id: id });
  const traits = useTraits().data?.traits ?? [];
  const stop = useMay("admin") && query.data?.status === "running" && (
    <Action icon={CircleStop} ask={STOPPING} run={() => call("CancelProbe", { probe_id: id })}>
      Stop
    </Action>
  );
  return (
    <Page title={query.data ? modelOf(query.data) : "Probe"} parent={["/atlas/probes", "Probes"]} actions={stop}>
      <Loaded query={query}>
        {(probe) => (
          <>
            <Progress probe={probe} />
            <Cautions texts={probe.notes} />
            {probe.traits.length > 0 && <Results probe={probe} traits={traits} />}
            {probe.recall.length > 0 && <Recall cells={probe.recall} />}
            <Tasks id={id} traits={traits} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Progress({ probe }: { probe: Probe }) {
  const { status, tasks, tasks_done, cost_usd, estimate, options } = probe;
  const cost = estimate?.cost_usd ? `${money(cost_usd)}, of an estimated ${money(estimate.cost_usd)}` : "Nothing";
  return (
    <Card className="stack">
      <strong role="status">
        <Status tone={TONES[status]}>{words(status)}</Status>
      </strong>
      <div role="progressbar" aria-label="Tasks done" aria-valuenow={tasks_done} aria-valuemax={tasks}>
        <Bar share={tasks_done / tasks}>{progressOf(probe)}</Bar>
      </div>
      <Facts
        facts={[
          ["Cost", estimate?.cost_usd === undefined ? "Price unknown" : cost],
          ["Started", <Time key="started" at={probe.created_at} />],
          ["Ended", probe.finished_at && <Time at={probe.finished_at} />],
          ["Seed", options?.seed],
          ["Suite", <Digest key="suite" of={probe.suite_digest} />],
        ]}
      />
    </Card>
  );
}

function Results({ probe, traits }: { probe: Probe; traits: Trait[] }) {
  const rows = traits.flatMap((trait) =>
    probe.traits.filter(({ key }) => key === trait.key).map((got) => ({ trait, got })),
  );
  const note = (
    <>
      From this probe alone. <Link href={traitsUrl(modelOf(probe))}>The model's traits</Link> count earlier ones too.
    </>
  );
  return (
    <Section title="Results" note={note}>
      <Table
        label="Results"
        rows={rows}
        rowKey={({ trait }) => trait.key}
        columns={[
          {
            name: "Trait",
            kind: "main",
            cell: ({ trait, got }) =>
              got.profile_id ? <Link href={profileUrl(got.profile_id)}>{trait.title}</Link> : trait.title,
          },
          {
            name: "Measured",
            kind: "number",
            cell: ({ trait, got }) => (got.samples ? reading(trait, got) : "nothing"),
          },
          {
            name: "95% interval",
            kind: "number",
            minor: true,
            cell: ({ trait, got }) => got.samples > 0 && interval(trait, got),
          },
          {
            name: "Samples",
            kind: "number",
            minor: true,
            cell: ({ got }) => count(got.samples) + (got.unscored ? ` (${got.unscored} unscored)` : ""),
          },
        ]}
      />
    </Section>
  );
}

function Recall({ cells }: { cells: Of<"RecallCell">[] }) {
  const rising = (numbers: number[]) => [...new Set(numbers)].sort((a, b) => a - b);
  function found(tokens: number, position: number) {
    const cell = cells.find((each) => each.tokens === tokens && each.position === position);
    if (!cell) return "–";
    const { recalled, asked } = cell;
    return <Badge tone={recalled === asked ? "good" : recalled ? "warn" : "bad"}>{`${recalled}/${asked}`}</Badge>;
  }
  return (
    <Section title="Recall" note="Facts found, by the prompt's length and how far into it the fact stood.">
      <Table
        label="Recall by length and position"
        rows={rising(cells.map(({ tokens }) => tokens))}
        rowKey={String}
        columns={[
          { name: "Tokens", cell: count },
          ...rising(cells.map(({ position }) => position)).map((position) => ({
            name: percent(position),
            cell: (tokens: number) => found(tokens, position),
          })),
        ]}
      />
    </Section>
  );
}

function Tasks({ id, traits }: { id: string; traits: Trait[] }) {
  const [option, setOption] = useOptions();
  const open = !!option("tasks");
  const query = usePages("ListProbeTasks", { probe_id: id }, (page) => page.tasks, { enabled: open });
  function outcome({ trait: key, score, at_least }: Of<"ProbeTaskResult">) {
    const trait = traits.find((each) => each.key === key);
    if (score === undefined || !trait) return "No score";
    if (trait.type !== "rate") return `${at_least ? "≥" : ""}${amount(trait, score)}`;
    const passed = score === Number(trait.direction === "higher");
    return <Status tone={passed ? "good" : "bad"}>{passed ? "Passed" : "Failed"}</Status>;
  }
  return (
    <details
      className={style.fold}
      open={open}
      onToggle={({ currentTarget }) => setOption("tasks", currentTarget.open ? "all" : "")}
    >
      <summary>Each task's result</summary>
      {open && (
        <div className="stack">
          <Loaded query={query} empty={<p className="muted">No task has ended yet.</p>}>
            {(tasks) => (
              <Table
                label="Tasks"
                rows={tasks}
                rowKey={({ probe, number, trait }) => `${probe} ${number} ${trait}`}
                columns={[
                  {
                    name: "Task",
                    kind: "main",
                    cell: ({ probe, number, detail }) => (
                      <span className={style.flowing}>
                        <code>{probe}</code> {number} <span className="muted">{detail}</span>
                      </span>
                    ),
                  },
                  { name: "Result", cell: outcome },
                  { name: "Reply's digest", minor: true, cell: ({ reply_digest }) => <Digest of={reply_digest} /> },
                ]}
              />
            )}
          </Loaded>
          <More query={query} />
        </div>
      )}
    </details>
  );
}
