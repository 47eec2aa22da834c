// What was decided.
import { History } from "lucide-react";
import { Link } from "wouter";
import { usePages } from "../../api/queries";
import { words } from "../../ui/format";
import { Status, Time } from "../../ui/Marks";
import { Empty, Loaded, More } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Risk } from "./Request";
import { outcome, subject } from "./wording";

export function Decided() {
  // Each comes with its diff, so pages are small.
  const query = usePages("ListApprovals", { all: true, limit: 25 }, ({ approvals }) =>
    approvals.filter(({ status }) => status !== "pending"),
  );
  const empty = (
    <Empty icon={History} title="Nothing has been decided yet">
      Requests come here once they are approved, denied or out of time.
    </Empty>
  );
  return (
    <div className="stack">
      <Loaded query={query} empty={!query.hasNextPage && empty}>
        {(approvals) => (
          <Table
            label="Decided requests"
            rows={approvals}
            rowKey={(row) => row.approval_id}
            columns={[
              {
                name: "Request",
                kind: "main",
                cell: (row) => (
                  <Link href={`/approvals/${row.approval_id}`}>
                    {row.intent?.command ? <code>{subject(row)}</code> : subject(row)}
                  </Link>
                ),
              },
              { name: "Risk", minor: true, cell: (row) => <Risk assessment={row.assessment} /> },
              { name: "Outcome", cell: (row) => <Status tone={outcome(row)[0]}>{words(row.status)}</Status> },
              { name: "By", minor: true, cell: (row) => row.approved_by.join(" and ") || row.decided_by },
              { name: "When", minor: true, cell: (row) => <Time at={row.decided_at} /> },
            ]}
          />
        )}
      </Loaded>
      <More query={query} />
    </div>
  );
}
