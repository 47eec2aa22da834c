import { FlaskConical } from "lucide-react";
import { Link } from "wouter";
import { usePages, useRead } from "../../api/queries";
import { LinkButton } from "../../ui/Button";
import { cost, visible } from "../../ui/format";
import { Time } from "../../ui/Marks";
import { Page } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Trial, Verdict } from "./Trial";

export function Trials() {
  const query = usePages("ListTrials", { limit: 25 }, ({ trials }) => trials);
  const empty = (
    <Empty icon={FlaskConical} title="No trials yet">
      A trial does earlier tasks again, with a draft and without it. Every candidate gets one.
    </Empty>
  );
  return (
    <div className="stack">
      <Loaded query={query} empty={empty}>
        {(trials) => (
          <Table
            label="Trials"
            rows={trials}
            rowKey={(row) => row.trial_id}
            columns={[
              {
                name: "Draft",
                kind: "main",
                cell: (row) => <Link href={`/skills/trials/${row.trial_id}`}>{visible(row.name) || row.trial_id}</Link>,
              },
              { name: "Verdict", cell: (row) => <Verdict verdict={row.verdict} /> },
              { name: "Tasks", kind: "number", minor: true, cell: (row) => row.pairs },
              { name: "Cost", kind: "number", minor: true, cell: cost },
              { name: "Started", minor: true, cell: (row) => <Time at={row.created_at} /> },
            ]}
          />
        )}
      </Loaded>
      <More query={query} />
    </div>
  );
}

export function TrialPage({ id }: { id: string }) {
  const query = useRead("GetTrial", { trial_id: id });
  const candidate = query.data?.candidate_id;
  return (
    <Page
      title={visible(query.data?.name || "Trial")}
      parent={["/skills/trials", "Trials"]}
      actions={candidate && <LinkButton href={`/skills/candidates/${candidate}`}>Candidate</LinkButton>}
    >
      <Loaded query={query}>{(trial) => <Trial trial={trial} />}</Loaded>
    </Page>
  );
}
