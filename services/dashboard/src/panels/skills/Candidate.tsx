// One candidate: what was found, what was written from it, and how that did.
import { Info, TriangleAlert } from "lucide-react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { useLive } from "../../api/live";
import { useRead } from "../../api/queries";
import { Code } from "../../ui/Code";
import { count, money, visible } from "../../ui/format";
import { Status, Ticks, Time } from "../../ui/Marks";
import { Card, Figures, Page, Section } from "../../ui/Page";
import { Loaded, Problem } from "../../ui/States";
import { Table } from "../../ui/Table";
import { WholeDiff } from "../approvals/Request";
import { CandidateActions } from "./CandidateActions";
import { CandidateState, steps } from "./Candidates";
import { skillUrl } from "./links";
import style from "./Skills.module.css";
import { LocalOnly } from "./Standing";
import { Trial } from "./Trial";

export function Candidate({ id }: { id: string }) {
  const query = useRead("GetCandidate", { candidate_id: id });
  return (
    <Page title={visible(query.data?.name || "Candidate")} parent={["/skills/candidates", "Candidates"]}>
      <Loaded query={query}>{(candidate) => <Shown candidate={candidate} />}</Loaded>
    </Page>
  );
}

function Shown({ candidate }: { candidate: Of<"SkillCandidate"> }) {
  const { candidate_id, state, skill_id, same_as, trial, draft } = candidate;
  // The feed has the request before the candidate names it.
  const pending = useLive(({ approvals }) => approvals.find(({ proposal }) => proposal?.subject_id === candidate_id));
  const [approval_id, asks] = [pending?.approval_id ?? "", state === "waiting" && !!pending];
  const request = useRead("GetApproval", { approval_id }, { enabled: asks });
  const approval = asks && request.data?.status === "pending" ? request.data : undefined;
  const note = candidate.note === trial?.summary ? "" : visible(candidate.note);
  return (
    <>
      <div className="stack">
        <div className="row wrap">
          <span role="status">
            <CandidateState candidate={candidate} />
          </span>
          {candidate.local_only && <LocalOnly />}
        </div>
        {candidate.description && <p className={style.lead}>{visible(candidate.description)}</p>}
        {(note || same_as || (skill_id && state !== "rolled_back")) && (
          <div className={style.notice}>
            <Info />
            <p className="grow">
              <Ticks text={note} />{" "}
              {skill_id && state !== "rolled_back" && (
                <Link href={skillUrl(skill_id)}>
                  {state === "promoted"
                    ? "Open the skill that it became"
                    : state === "covered"
                      ? "Open that skill"
                      : "Open the skill that it would replace"}
                </Link>
              )}
              {same_as && <Link href={`/skills/candidates/${same_as}`}>Open that candidate</Link>}
            </p>
          </div>
        )}
        {approval?.assessment?.concerns.map((concern) => (
          <div key={concern} className={style.notice} data-tone="warn">
            <TriangleAlert />
            <span className="grow">{visible(concern)}</span>
          </div>
        ))}
        <Problem error={request.error} />
        <CandidateActions candidate={candidate} approval={approval} />
      </div>
      <Card>
        <Figures
          figures={[
            ["Successful runs", count(candidate.supporting_runs)],
            ["Sessions", count(candidate.sessions)],
            ["Without success", count(candidate.failed_runs)],
            ["Spent on it", money(candidate.draft_usd + candidate.trial_usd)],
          ]}
        />
      </Card>
      {draft && (
        <Section
          title="Draft"
          note="A model wrote this from your runs. Secrets are taken out by patterns, so read it first."
        >
          <Code text={draft} language="markdown" wrap />
        </Section>
      )}
      {approval?.intent?.diff && (
        <Section title="Changes to your skill">
          <WholeDiff diff={approval.intent.diff} />
        </Section>
      )}
      {trial && <Trial trial={trial} />}
      <Section title="Evidence" note="The steps that recur, and the runs that took them.">
        <ol className={style.steps} aria-label="Steps">
          {steps(candidate).map((step, place) => (
            <li key={place}>
              <code>{step}</code>
            </li>
          ))}
        </ol>
        <Table
          label="Evidence"
          rows={candidate.evidence}
          rowKey={(row) => row.run_id}
          columns={[
            {
              name: "Request",
              kind: "main",
              cell: (row) => <Link href={`/runs/${row.run_id}`}>{visible(row.prompt) || row.run_id}</Link>,
            },
            {
              name: "Outcome",
              cell: ({ succeeded }) => (
                <Status tone={succeeded ? "good" : "bad"}>{succeeded ? "Succeeded" : "No success"}</Status>
              ),
            },
            { name: "Finished", minor: true, cell: (row) => <Time at={row.finished_at} /> },
          ]}
        />
      </Section>
    </>
  );
}
