// What was decided, and the audit log.
import { History, ScrollText } from "lucide-react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { usePages } from "../../api/queries";
import { words } from "../../ui/format";
import { Badge, Status, Ticks, Time, type Tone } from "../../ui/Marks";
import { Empty, Loaded, More } from "../../ui/States";
import { Table } from "../../ui/Table";
import { usePlaces } from "./places";
import { Risk } from "./Request";
import style from "./Rules.module.css";
import { outcome, spelled, subject } from "./wording";

const TONES: Partial<Record<Of<"AuditEntry">["action"], Tone>> = { approved: "good", denied: "bad", expired: "warn" };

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
              { name: "By", minor: true, cell: (row) => row.decided_by },
              { name: "When", minor: true, cell: (row) => <Time at={row.decided_at} /> },
            ]}
          />
        )}
      </Loaded>
      <More query={query} />
    </div>
  );
}

export function Audit() {
  const query = usePages("ListAudit", {}, ({ entries }) => entries);
  const empty = (
    <Empty icon={ScrollText} title="The audit log is empty">
      It records who decided what, and each change to a rule.
    </Empty>
  );
  return (
    <div className="stack">
      <Loaded query={query} empty={empty}>
        {(entries) => (
          <ul className={style.lines} aria-label="Audit log">
            {entries.map((entry) => (
              <Entry key={entry.entry_id} entry={entry} />
            ))}
          </ul>
        )}
      </Loaded>
      <More query={query} />
    </div>
  );
}

function Entry({ entry: { action, actor, lost, detail, subject_id, created_at } }: { entry: Of<"AuditEntry"> }) {
  const { workspaces } = usePlaces();
  const named = (id: string) => workspaces.find(({ workspace_id }) => workspace_id === id)?.name ?? id;
  return (
    <li>
      <div className="grow">
        <div className="row wrap">
          <Status tone={lost ? "neutral" : (TONES[action] ?? "neutral")}>
            <strong>{words(action)}</strong>
          </Status>
          <span className="muted">by {actor || "Terret"}</span>
          {lost && <Badge>Too late, so no effect</Badge>}
        </div>
        {!detail ? (
          <span className="muted">Its session was deleted.</span>
        ) : action.startsWith("rule") ? (
          <Ticks text={spelled(detail.replace(/wsp_\w+$/, named))} />
        ) : (
          <Link href={`/approvals/${subject_id}`}>{spelled(detail)}</Link>
        )}
      </div>
      <span className="muted">
        <Time at={created_at} />
      </span>
    </li>
  );
}
