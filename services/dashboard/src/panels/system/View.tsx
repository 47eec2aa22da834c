import clsx from "clsx";
import { CircleCheck, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { useLive } from "../../api/live";
import { plural, words } from "../../ui/format";
import { Badge, Status, Ticks, Time, type Tone } from "../../ui/Marks";
import { Card, Figures, Page, Section } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import style from "./System.module.css";
import { faults, figures, useSystem } from "./system";

type Condition = Of<"Dependency">["condition"];

const TONES: Partial<Record<Condition, Tone>> = { up: "good", impaired: "warn", down: "bad" };

const JOBS: Record<string, string> = {
  gateway: "The API and this dashboard",
  "agent-runtime": "Workers, which carry out runs",
  router: "Chooses and calls models",
  approval: "Decides what must ask first",
  skill: "Finds and grows skills",
  research: "Keeps the library and memory, and checks claims",
  "scientia-atlas": "Measures the models, and publishes what it finds",
  Postgres: "Holds all data",
  Redis: "Shares caches and providers' health",
  NATS: "Carries live events",
  "Vector index": "Searches skills and the library",
  Sandbox: "Confines commands",
};

export default function View() {
  const query = useSystem();
  const lost = useLive(({ connection }) => connection === "lost");
  return (
    <Page title="System">
      <Loaded query={query}>
        {(system) => (
          <>
            <Card className={style.top}>
              <Verdict system={system} current={!query.error && !lost} />
              <Figures
                figures={[...figures(system), ["Waiting", system.queue?.waiting.toLocaleString() ?? "unknown"]]}
              />
            </Card>
            <Section title="Services">
              <ul className={style.parts} aria-label="Services">
                {system.services.map((service) => (
                  <Part key={service.name} part={service}>
                    {service.replicas.map((replica) => (
                      <Replica key={replica.replica_id} replica={replica} />
                    ))}
                  </Part>
                ))}
              </ul>
            </Section>
            <Section title="Servers and sandbox">
              <ul className={style.parts} aria-label="Servers and sandbox">
                {system.dependencies.map((dependency) => (
                  <Part key={dependency.name} part={dependency}>
                    {dependency.detail && <span>{dependency.detail.replace(/^\d/, "Version $&")}</span>}
                  </Part>
                ))}
              </ul>
            </Section>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Verdict({ system, current }: { system: Of<"SystemState">; current: boolean }) {
  const wrong = faults(system).map(({ name, condition }) => `${name} is ${condition}`);
  const text = wrong.length ? new Intl.ListFormat("en").format(wrong) : "Everything is working";
  const well = current && !wrong.length;
  return (
    <strong className={clsx(style.verdict, well ? style.well : style.unwell)} role="status">
      {well ? <CircleCheck /> : <TriangleAlert />}
      {current || wrong.length ? text : "Out of touch. This is how things last stood"}
    </strong>
  );
}

interface PartProps {
  part: { name: string; condition: Condition; problem: string };
  children: ReactNode;
}

function Part({ part: { name, condition, problem }, children }: PartProps) {
  return (
    <li aria-label={name}>
      <div>
        <strong>{name}</strong>
        <p className={style.job}>{JOBS[name]}</p>
      </div>
      <div className={style.detail}>
        {problem && (
          <p className={condition === "unknown" ? "muted" : style.unwell}>
            <Ticks text={problem} />
          </p>
        )}
        {children}
      </div>
      <span className={style.condition}>
        <Status tone={TONES[condition] ?? "neutral"}>{words(condition)}</Status>
      </span>
    </li>
  );
}

function Replica({ replica }: { replica: Of<"Replica"> }) {
  const runs = useLive((live) => live.runs);
  const held = replica.run_ids.length + replica.other_runs;
  return (
    <div>
      <div className={style.replica}>
        <span>
          {replica.host} <span className="muted">pid {replica.pid}</span>
        </span>
        <span className="muted">
          v{replica.version} · started <Time at={replica.started_at} />
        </span>
        {replica.silent && <Badge tone="bad">Not answering</Badge>}
        {replica.capacity > 0 && !replica.silent && (
          <Badge tone={held ? "accent" : "neutral"}>{held ? `${held} of ${replica.capacity} runs` : "Idle"}</Badge>
        )}
      </div>
      {held > 0 && (
        <ul className={style.runs}>
          {replica.run_ids.map((id) => (
            <li key={id}>
              <Link href={`/runs/${id}`} className="clip">
                {runs.find((run) => run.run_id === id)?.prompt || id}
              </Link>
            </li>
          ))}
          {replica.other_runs > 0 && <li className="muted">{plural(replica.other_runs, "run")} of other users</li>}
        </ul>
      )}
    </div>
  );
}
