// How a skill has done, by version and model, and the runs behind that.
import { Gauge } from "lucide-react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { usePages } from "../../api/queries";
import { count, words } from "../../ui/format";
import { Badge, Status, Time, type Tone } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { Table } from "../../ui/Table";
import { modelUrl } from "../models/links";
import { Reliability } from "./Standing";

const TONES: Record<Of<"RecordedSkillUse">["outcome"], Tone> = {
  "": "neutral",
  interrupted: "neutral",
  completed: "good",
  rated_good: "good",
  rated_bad: "bad",
  check_passed: "good",
  check_failed: "bad",
  undone: "bad",
  failed: "bad",
};

export function Uses({ skill }: { skill: Of<"Skill"> }) {
  const query = usePages("ListSkillUses", { skill_id: skill.skill_id }, (page) => [page]);
  const version = (digest = "") => (
    <span className="row">
      <code>{digest.slice(0, 8)}</code>
      {digest !== skill.digest && <Badge>Not in use</Badge>}
    </span>
  );
  return (
    <Loaded query={query}>
      {(pages) =>
        pages[0]?.uses.length ? (
          <>
            <Section
              title="By model"
              note="The chance that a run with it goes well, and its 90% interval. It does not show that the skill is the cause."
            >
              <Table
                label="Reliability by model"
                rows={pages[0].by_model}
                rowKey={(row) => `${row.digest} ${row.model}`}
                columns={[
                  {
                    name: "Model",
                    kind: "main",
                    cell: ({ model }) => model && <Link href={modelUrl(model)}>{model}</Link>,
                  },
                  { name: "Version", cell: (row) => version(row.digest) },
                  { name: "Reliability", cell: (row) => <Reliability of={row.reliability} /> },
                  { name: "Uses", kind: "number", cell: (row) => count(row.reliability?.uses ?? 0) },
                  {
                    name: "Went well",
                    kind: "number",
                    minor: true,
                    cell: (row) => count(row.reliability?.successes ?? 0),
                  },
                  {
                    name: "Went badly",
                    kind: "number",
                    minor: true,
                    cell: (row) => count(row.reliability?.failures ?? 0),
                  },
                ]}
              />
            </Section>
            <Section title="Uses" note="A rating weighs 1, and other outcomes less.">
              <Table
                label="Uses"
                rows={pages.flatMap(({ uses }) => uses)}
                rowKey={(row) => row.run_id}
                columns={[
                  {
                    name: "Run",
                    kind: "main",
                    cell: (row) => (
                      <Link href={`/runs/${row.run_id}`}>
                        <Time at={row.time} />
                      </Link>
                    ),
                  },
                  { name: "Model", minor: true, cell: (row) => row.model },
                  { name: "Version", minor: true, cell: (row) => version(row.skill?.digest) },
                  { name: "Outcome", cell: ({ outcome }) => <Status tone={TONES[outcome]}>{words(outcome)}</Status> },
                  { name: "Weight", kind: "number", minor: true, cell: (row) => row.weight },
                ]}
              />
              <More query={query} />
            </Section>
          </>
        ) : (
          <Empty icon={Gauge} title="No run has used it yet">
            Each run that does is listed here, and counts towards its reliability.
          </Empty>
        )
      }
    </Loaded>
  );
}
