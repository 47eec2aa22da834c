// Each claim of an answer with its verdict, those that failed first.
import { Check, CircleHelp, X } from "lucide-react";
import type { Of } from "../../api/client";
import { Ticks } from "../../ui/Marks";
import { Problem } from "../../ui/States";
import style from "./Answer.module.css";
import { CitationMark } from "./CitationMark";

const VERDICTS = {
  contradicted: [X, "Contradicted", style.bad],
  no_evidence: [CircleHelp, "No evidence", style.warn],
  "": [CircleHelp, "Not judged", style.warn],
  supported: [Check, "Supported", style.good],
} as const;
const ORDER = Object.keys(VERDICTS);

/** It goes inside a `<Citing>`. */
export function Claims({ grounding: { claims, reason, problem, judge, decision } }: { grounding: Of<"Grounding"> }) {
  return (
    <>
      <Problem error={problem} />
      {decision !== "answer" && !problem && (
        <p>
          <Ticks text={reason} />
        </p>
      )}
      {claims.length > 0 && (
        <ul className={style.claims} aria-label="Claims">
          {claims
            .toSorted((a, b) => ORDER.indexOf(a.verdict) - ORDER.indexOf(b.verdict))
            .map((claim, place) => (
              <Claim key={place} claim={claim} />
            ))}
        </ul>
      )}
      <small className="muted">
        Quotes and figures are matched against the stored sources.
        {judge && ` Whether they bear a claim out was judged by ${judge}, which can be wrong.`}
      </small>
    </>
  );
}

function Claim({ claim }: { claim: Of<"Claim"> }) {
  const [Icon, verdict, tone] = VERDICTS[claim.verdict];
  return (
    <li>
      <span className={style.verdict}>
        <Icon className={tone} />
        {verdict}
      </span>
      <div>
        <p>
          {claim.text}
          {claim.citations.map((checked, place) => (
            <CitationMark key={place} cite={{ number: checked.number, quote: checked.quote, checked, claim }} />
          ))}
        </p>
        {claim.faults.map(({ text }, place) => (
          <p key={place} className="muted">
            {text}
          </p>
        ))}
      </div>
    </li>
  );
}
