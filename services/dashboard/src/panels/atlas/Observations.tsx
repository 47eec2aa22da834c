// The caller's own calls to one model. Those of other users count in its traits too, but are theirs to see.
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { usePages } from "../../api/queries";
import { CopyButton } from "../../ui/Button";
import { duration, words } from "../../ui/format";
import { Status, Time } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Loaded, More } from "../../ui/States";
import { Table } from "../../ui/Table";

type Observation = Of<"AtlasObservation">;

const FAULTS = ["refusal", "malformed_call", "json_violation", "truncation"] as const;

export function Observations({ model }: { model: string }) {
  const query = usePages("ListAtlasObservations", { model, limit: 10 }, (page) => page.observations);
  return (
    <Section title="Your observations" note="How your own calls to this model went. None holds a prompt or a reply.">
      <Loaded query={query} empty={<p className="muted">You have not called it.</p>}>
        {(observations) => (
          <Table
            label="Your observations"
            rows={observations}
            rowKey={({ observation_id }) => observation_id}
            columns={[
              {
                name: "When",
                kind: "main",
                cell: ({ time, run_id }) =>
                  run_id.startsWith("run_") ? (
                    <Link href={`/runs/${run_id}`}>
                      <Time at={time} />
                    </Link>
                  ) : (
                    <Time at={time} />
                  ),
              },
              { name: "Outcome", cell: (observation) => <Outcome observation={observation} /> },
              { name: "Category", minor: true, cell: ({ category }) => words(category) },
              {
                name: "First token",
                kind: "number",
                minor: true,
                cell: ({ latency }) => latency !== undefined && duration(latency * 1000),
              },
              {
                name: "Id",
                minor: true,
                cell: ({ observation_id }) => <CopyButton text={observation_id} label="Copy the id, for a note" />,
              },
            ]}
          />
        )}
      </Loaded>
      <More query={query} />
    </Section>
  );
}

function Outcome({ observation }: { observation: Observation }) {
  const { outcome, error, quota, grounded } = observation;
  if (grounded !== undefined)
    return <Status tone={grounded ? "good" : "bad"}>{grounded ? "Grounded" : "Not grounded"}</Status>;
  if (outcome !== "ok") return <Status tone={error || quota ? "bad" : "neutral"}>{words(outcome)}</Status>;
  const faults = FAULTS.filter((fault) => observation[fault])
    .join(", ")
    .replace("json", "JSON");
  return <Status tone={faults ? "warn" : "good"}>{words(faults) || "Answered"}</Status>;
}
