import { Sprout } from "lucide-react";
import { useSearchParams } from "wouter";
import type { Of } from "../../api/client";
import { usePages } from "../../api/queries";
import { Choices } from "../../ui/Form";
import { plural, visible } from "../../ui/format";
import { Status, type Tone } from "../../ui/Marks";
import { Empty, Loaded, More } from "../../ui/States";
import { Row } from "./Library";
import style from "./Skills.module.css";
import { LocalOnly } from "./Standing";

type Candidate = Of<"SkillCandidate">;

const SHOWN = [
  ["", "Undecided"],
  ["all", "All"],
] as const;
const STATES: Record<Candidate["state"], [Tone, string]> = {
  "": ["neutral", ""],
  found: ["neutral", "No draft yet"],
  drafted: ["neutral", "Not tried yet"],
  waiting: ["warn", "Waits for you"],
  promoted: ["good", "Promoted"],
  rejected: ["bad", "Rejected"],
  rolled_back: ["neutral", "Rolled back"],
  covered: ["neutral", "Covered already"],
};

export function CandidateState({ candidate: { state, working } }: { candidate: Candidate }) {
  const [tone, text] = working ? (["accent", state === "found" ? "Drafting" : "On trial"] as const) : STATES[state];
  return <Status tone={tone}>{text}</Status>;
}

export function steps(candidate: Candidate): string[] {
  return candidate.steps.map((step) => visible(step.replace(/^shell /, "")));
}

export function Candidates() {
  const [search, setSearch] = useSearchParams();
  const show = search.get("show") ?? "";
  const query = usePages("ListCandidates", { all: !!show }, ({ candidates }) => candidates);
  const empty = (
    <Empty icon={Sprout} title={show ? "No candidates yet" : "No candidate is undecided"}>
      One appears when a procedure has recurred in three or more of your sessions.
    </Empty>
  );
  return (
    <div className="stack">
      <div className="row wrap">
        <Choices label="Show" value={show} options={SHOWN} onChange={(show) => setSearch(show ? { show } : {})} />
        <span className="muted">Procedures that recur in your runs. None is used until you promote it.</span>
      </div>
      <Loaded query={query} empty={empty}>
        {(candidates) => (
          <ul className={style.rows} aria-label="Candidates">
            {candidates.map((each) => (
              <Row
                key={each.candidate_id}
                href={`/skills/candidates/${each.candidate_id}`}
                name={each.name || steps(each).join(" → ")}
                marks={each.local_only && <LocalOnly />}
                detail={visible(each.description || each.note)}
              >
                <span className="muted">{plural(each.supporting_runs, "run")}</span>
                <CandidateState candidate={each} />
              </Row>
            ))}
          </ul>
        )}
      </Loaded>
      <More query={query} />
    </div>
  );
}
