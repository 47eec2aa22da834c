import type { Of } from "../../api/client";
import { visible } from "../../ui/format";
import type { Tone } from "../../ui/Marks";

export type Approval = Of<"Approval">;

/** Text from a model on one line, so that none of it can pass for the next thing on the page. */
export function spelled(text: string): string {
  return visible(text).replaceAll("\n", "\\n");
}

export function sentence(text: string): string {
  return spelled(text.charAt(0).toUpperCase() + text.slice(1));
}

export function subject({ intent }: Approval): string {
  return spelled(intent?.command || intent?.summary || "");
}

export function needsReview({ assessment }: Approval): boolean {
  return assessment?.tier === "review";
}

/** It is approved as it stands: a change is made in the edition, and asked for again. */
export function isPublication({ proposal }: Approval): boolean {
  return proposal?.kind === "publication";
}

/** Whom a request still waits for. Empty where its requester decides. */
export function waitsFor({ assessment, approved_by }: Approval): string {
  if (approved_by.length) return `an approver besides ${approved_by[0]}`;
  return approvers(assessment);
}

export function approvers(assessment: Of<"Assessment"> | undefined): string {
  return ["", "an approver", "two approvers"][assessment?.approvers ?? 0] ?? "";
}

export function outcome(approval: Approval): [Tone, string] {
  const by = approval.decided_by && ` by ${approval.approved_by.join(" and ") || approval.decided_by}`;
  switch (approval.status) {
    case "approved":
      return ["good", `Approved${approval.edited_arguments || approval.edited_text ? " with edits" : ""}${by}`];
    case "denied":
      return ["bad", `Denied${by}`];
    case "expired":
      return ["warn", "Expired"];
    case "withdrawn":
      return ["neutral", "Withdrawn"];
    default:
      return ["accent", waitsFor(approval) ? `Waiting for ${waitsFor(approval)}` : "Waiting"];
  }
}
