// How a skill stands: whether it is offered, and how well it has done.
import { Lock, Pin } from "lucide-react";
import type { Of } from "../../api/client";
import { percent, plural, visible } from "../../ui/format";
import { Badge, type Tone } from "../../ui/Marks";
import style from "./Skills.module.css";

type Skill = Of<"Skill">;

export const SCOPES: Record<Skill["scope"], string> = { "": "", workspace: "Workspace", user: "Yours", team: "Team" };

export const STATES: Record<Skill["status"], [Tone, string]> = {
  "": ["neutral", ""],
  active: ["good", "Offered"],
  disabled: ["neutral", "Disabled"],
  shadowed: ["neutral", "Shadowed"],
  skipped: ["bad", "Skipped"],
  untrusted: ["warn", "Not yet trusted"],
  refused: ["neutral", "Refused"],
  shared: ["neutral", "Shared with you"],
};

// The server's words for these name a command, where the page has a button.
const REASONS: Partial<Record<Skill["status"], string>> = {
  disabled: "You disabled it.",
  untrusted: "It is new or has changed, and waits for your review.",
  refused: "You chose not to trust this version.",
};

export function whyNotOffered({ status, reason }: Pick<Skill, "status" | "reason">): string {
  return REASONS[status] ?? visible(reason);
}

export function Labels({ skill }: { skill: Partial<Skill> }) {
  return (
    <>
      {skill.pinned && (
        <Badge tone="accent">
          <Pin />
          Pinned
        </Badge>
      )}
      {skill.local_only && <LocalOnly />}
      {skill.by_name_only && <Badge>By name only</Badge>}
    </>
  );
}

export function LocalOnly() {
  return (
    <Badge>
      <Lock />
      Local-only
    </Badge>
  );
}

interface IntervalProps {
  /** All three run from 0 to 1. */
  value: number;
  low: number;
  high: number;
  tone?: Tone;
}

/** A picture of figures that stand beside it in words. */
export function Interval({ value, low, high, tone }: IntervalProps) {
  return (
    <span className={style.interval} data-tone={tone} aria-hidden>
      <span style={{ left: `${low * 100}%`, width: `${(high - low) * 100}%` }} />
      <span style={{ left: `${value * 100}%` }} />
    </span>
  );
}

/** The prior alone is no measurement, so it is not shown. */
export function Reliability({ of }: { of: Of<"SkillReliability"> | undefined }) {
  if (!of) return null;
  const { uses, successes, failures, estimate, low, high, failing } = of;
  if (!successes && !failures) {
    return <span className="muted">{uses ? `Unknown, ${plural(uses, "use")}` : "Not used yet"}</span>;
  }
  return (
    <span className={style.reliability} title={`The estimate and its 90% interval, from ${plural(uses, "use")}`}>
      <Interval value={estimate} low={low} high={high} tone={failing ? "bad" : undefined} />
      <span>
        {percent(estimate)}{" "}
        <span className="muted">
          ({Math.round(low * 100)}–{Math.round(high * 100)})
        </span>
      </span>
      {failing && <Badge tone="bad">Failing</Badge>}
    </span>
  );
}
