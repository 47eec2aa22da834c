// One request for approval: in the chat, where a decided one folds to a line, and in the inbox.
import clsx from "clsx";
import { ChevronRight } from "lucide-react";
import { type Ref, useRef, useState } from "react";
import { Link } from "wouter";
import { queries, useMay, useRead } from "../../api/queries";
import { plural, visible } from "../../ui/format";
import { Status, Time } from "../../ui/Marks";
import { Facts } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { Asker } from "./Attention";
import style from "./Card.module.css";
import { Decide, type Keys } from "./Decide";
import { Request, Risk } from "./Request";
import { type Approval, approvers, needsReview, outcome, spelled, subject } from "./wording";

const UNDECIDED: Partial<Record<Approval["status"], string>> = {
  expired: "Nobody decided in time, which is a denial.",
  withdrawn: "Its run ended first, or it was taken back or replaced.",
};

// Never from the feed, which leaves long diffs out. An approval names the digest of what was shown.
function useApproval(approval_id: string) {
  const known = queries.getQueryData<Approval>(["GetApproval", { approval_id }]);
  return useRead("GetApproval", { approval_id }, { fixed: known && known.status !== "pending" });
}

export function ApprovalCard({ approvalId }: { approvalId: string }) {
  const card = useRef<HTMLDivElement>(null);
  const query = useApproval(approvalId);
  const waits = query.data?.status === "pending";
  // The button that had the focus is about to go.
  const keepFocus = () => card.current?.contains(document.activeElement) && card.current.focus({ preventScroll: true });
  return (
    // biome-ignore lint/a11y/useSemanticElements: it is no set of fields
    <div
      ref={card}
      role="group"
      aria-label="Request for approval"
      tabIndex={-1}
      className={clsx(style.card, style.inline)}
      data-state={!waits ? "" : query.data && needsReview(query.data) ? "review" : "waits"}
    >
      <Loaded query={query}>
        {(approval) =>
          waits ? (
            <>
              <div className={style.body}>
                <Heading approval={approval} />
                <Request approval={approval} />
                <p className={style.small}>
                  {approval.expires_at && (
                    <span>
                      Expires <Time at={approval.expires_at} />
                    </span>
                  )}
                  <Digest approval={approval} />
                  <Link href={`/approvals/${approvalId}`}>Open in the inbox</Link>
                </p>
              </div>
              <Choosing approval={approval} onDecided={keepFocus} />
            </>
          ) : (
            <Folded approval={approval} />
          )
        }
      </Loaded>
    </div>
  );
}

function Folded({ approval }: { approval: Approval }) {
  const [open, setOpen] = useState(false);
  const [tone, text] = outcome(approval);
  return (
    <>
      <button type="button" className={style.fold} aria-expanded={open} onClick={() => setOpen(!open)}>
        <Status tone={tone}>{text}</Status>
        <span className="clip grow muted">{spelled(approval.decision_reason) || subject(approval)}</span>
        <ChevronRight />
      </button>
      {open && (
        <div className={style.body}>
          <Heading approval={approval} />
          <Request approval={approval} />
          <Outcome approval={approval} />
        </div>
      )}
    </>
  );
}

interface DetailProps {
  approvalId: string;
  keys: Ref<Keys>;
  onDecided: (approval: Approval) => void;
}

/** The card with where the request comes from, for the inbox. */
export function ApprovalDetail({ approvalId, keys, onDecided }: DetailProps) {
  return (
    <Loaded query={useApproval(approvalId)}>
      {(approval) => (
        <div className={clsx(style.card, style.detail)}>
          <div className={style.body}>
            <Heading approval={approval} />
            {approval.status === "pending" ? <Quorum approval={approval} /> : <Outcome approval={approval} />}
            <Request approval={approval} />
            <Origin approval={approval} />
          </div>
          {approval.status === "pending" && <Choosing approval={approval} keys={keys} onDecided={onDecided} />}
        </div>
      )}
    </Loaded>
  );
}

function Choosing(props: Parameters<typeof Decide>[0]) {
  const { approval_id, current_digest, waits_for_others } = props.approval;
  // After another approver's edit it starts afresh, and so ignores a press that was meant for the earlier call.
  if (useMay("member")) return <Decide key={`${approval_id} ${current_digest} ${waits_for_others}`} {...props} />;
  return <p className={clsx(style.decide, "muted")}>Deciding takes the member role.</p>;
}

function Heading({ approval }: { approval: Approval }) {
  const { intent, assessment } = approval;
  const lines = intent?.command.split("\n").length ?? 0;
  return (
    <div className={style.heading}>
      <strong>
        {intent?.command ? `Run a command${lines > 1 ? ` of ${plural(lines, "line")}` : ""}` : subject(approval)}
      </strong>
      <Risk assessment={assessment} />
    </div>
  );
}

/** Who asks, and how far the approvers have got. */
function Quorum({ approval: { assessment, requester, workspace_name, approved_by } }: { approval: Approval }) {
  if (!assessment?.approvers) return null;
  return (
    <p className={style.outcome}>
      <span>
        <strong>{requester}</strong> asks{workspace_name && `, in ${spelled(workspace_name)}`}. It needs{" "}
        {approvers(assessment)}
        {approved_by.length ? `, and ${approved_by[0]} has approved` : ` other than ${requester}`}.
      </span>
    </p>
  );
}

function Outcome({ approval }: { approval: Approval }) {
  const [tone, text] = outcome(approval);
  const why = visible(approval.decision_reason) || UNDECIDED[approval.status];
  return (
    <div className={style.outcome}>
      <div className="row wrap">
        <Status tone={tone}>{text}</Status>
        <span className="muted">
          <Time at={approval.decided_at} />
        </span>
      </div>
      {why && <p className={style.note}>{why}</p>}
    </div>
  );
}

function Digest({ approval: { current_digest: digest } }: { approval: Approval }) {
  return <code title={`A decision holds only for exactly this: ${digest}`}>{digest.slice(0, 12)}</code>;
}

function Origin({ approval }: { approval: Approval }) {
  const { session_id, workspace_id, run_id, proposal } = approval;
  const { data: session } = useRead("GetSession", { session_id }, { enabled: !!session_id, fixed: true });
  const { data: run } = useRead("GetRun", { run_id }, { enabled: !!run_id, fixed: true });
  const link = (href: string, id: string | undefined, text?: string) =>
    id && <Link href={`${href}/${id}`}>{spelled(text || id)}</Link>;
  return (
    <div className={style.origin}>
      <Facts
        facts={[
          ["From", !!approval.assessment?.approvers && approval.requester],
          ["Agent", run?.label && <Asker need={{ ...run, agent: run.label }} />],
          ["Workspace", link("/workspaces", workspace_id, session?.workspace) || spelled(approval.workspace_name)],
          ["Session", link("/chat", session_id, session?.title)],
          ["Run", link("/runs", run_id)],
          [
            "Candidate",
            proposal?.kind === "skill" && link("/skills/candidates", proposal.subject_id, "Evidence and trial"),
          ],
          ["Asked", <Time key="asked" at={approval.created_at} />],
          ["Expires", approval.status === "pending" && approval.expires_at && <Time at={approval.expires_at} />],
          ["Digest", <Digest key="digest" approval={approval} />],
        ]}
      />
    </div>
  );
}
