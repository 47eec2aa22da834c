// All that a request would do, and why it asks.
import { ShieldAlert, TriangleAlert } from "lucide-react";
import type { Of } from "../../api/client";
import { Code } from "../../ui/Code";
import { Diff } from "../../ui/Diff";
import { visible, words } from "../../ui/format";
import { Badge, Ticks } from "../../ui/Marks";
import style from "./Card.module.css";
import { editable } from "./editing";
import { Publication } from "./Publication";
import { type Approval, isPublication, needsReview, sentence, spelled } from "./wording";

// A longer diff is one block of text, which a browser draws much faster.
const MAX_DRAWN_LINES = 3000;
// The runtime ends a diff with this where it is too long to store twice.
const CUT = /\n\[The diff goes on for .*\]\n$/;
const SAID_BY_OPENS = ["uses the network", "changes .git"];

export function Risk({ assessment }: { assessment: Of<"Assessment"> | undefined }) {
  if (!assessment?.risk) return null;
  if (assessment.tier !== "review") {
    return <Badge tone={assessment.risk === "low" ? "neutral" : "warn"}>{words(assessment.risk)} risk</Badge>;
  }
  return (
    <Badge tone={assessment.risk === "high" ? "bad" : "warn"}>
      <ShieldAlert />
      Needs review · {assessment.risk} risk
    </Badge>
  );
}

export function WholeDiff({ diff }: { diff: string }) {
  return diff.split("\n").length > MAX_DRAWN_LINES ? <Code text={diff} wrap /> : <Diff diff={diff} whole />;
}

export function Request({ approval }: { approval: Approval }) {
  const { intent, proposal } = approval;
  const standing = approval.status === "pending" && (approval.edited_arguments || approval.edited_text);
  return (
    <>
      {/* First, so that no length of command or diff can push them out of view. */}
      <Warnings approval={approval} />
      {approval.reason !== `It opens ${intent?.opens.join(" and ")}.` && (
        <p className="muted">
          <Ticks text={spelled(approval.reason)} />
        </p>
      )}
      {standing && (
        <>
          <Labelled label={`${approval.approved_by[0]} edited it to this, in place of what is below`} text={standing} />
          <strong>It first asked for</strong>
        </>
      )}
      {intent?.host && (
        <p>
          It fetches a page from <strong>{spelled(intent.host)}</strong>, which sees the whole address.
        </p>
      )}
      {intent?.command && <Code text={intent.command} language="bash" wrap />}
      {intent?.diff && <WholeDiff diff={intent.diff} />}
      {proposal && isPublication(approval) && <Publication proposal={proposal} />}
      {proposal?.text && !isPublication(approval) && (
        <Labelled label={proposal.file_name} text={proposal.text} language="markdown" />
      )}
      {!intent?.command && !intent?.diff && approval.arguments && (
        <Labelled label="Arguments" text={approval.arguments} language="json" />
      )}
      {CUT.test(intent?.diff ?? "") && <Uncut approval={approval} />}
      {!standing && approval.edited_arguments && (
        <Labelled label="Edited to" text={approval.edited_arguments} language="json" />
      )}
      {!standing && approval.edited_text && (
        <Labelled label="Edited to" text={approval.edited_text} language="markdown" />
      )}
      {proposal?.notes.map(({ heading, text }) => (
        <div key={heading} className={style.labelled}>
          <strong>{spelled(heading)}</strong>
          <p className={style.note}>{visible(text.trim())}</p>
        </div>
      ))}
    </>
  );
}

function Uncut({ approval }: { approval: Approval }) {
  const { label, original } = editable({ ...approval, edited_arguments: "" });
  return <Labelled label={`${label}, in full`} text={original} />;
}

function Labelled({ label, text, language }: { label: string; text: string; language?: string }) {
  return (
    <div className={style.labelled}>
      <strong>{spelled(label)}</strong>
      <Code text={text} language={language} wrap />
    </div>
  );
}

function Warnings({ approval }: { approval: Approval }) {
  const { intent, assessment } = approval;
  const warnings = [
    ...(assessment?.concerns ?? []).filter((concern) => !(intent?.opens.length && SAID_BY_OPENS.includes(concern))),
    ...(intent?.opens ?? []).map((opened) => `Opens ${opened}`),
    ...(intent?.unsandboxed ? ["Has all your access"] : []),
  ];
  if (!warnings.length) return null;
  return (
    <ul className={style.warnings} data-grave={needsReview(approval) && !approval.proposal} aria-label="Concerns">
      {warnings.map((warning) => (
        <li key={warning}>
          <TriangleAlert />
          {sentence(warning)}
        </li>
      ))}
    </ul>
  );
}
