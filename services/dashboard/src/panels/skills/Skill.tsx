// One skill: its instructions, files, versions and record.
import { Info, TriangleAlert } from "lucide-react";
import { Link, useSearchParams } from "wouter";
import { call, type Of } from "../../api/client";
import { useMay, useRead } from "../../api/queries";
import { useWorkspace } from "../../shell/layout";
import { Action, LinkButton } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { Choices } from "../../ui/Form";
import { count, visible } from "../../ui/format";
import { Markdown } from "../../ui/Markdown";
import { Badge, Status, Ticks, Time } from "../../ui/Marks";
import { Card, Facts, Page, Section } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import { ShareButton } from "../shared/ShareButton";
import { FileText } from "./FileText";
import { Rows } from "./Library";
import { skillUrl, withQuery } from "./links";
import { SharedSkill } from "./SharedSkill";
import { SkillActions } from "./SkillActions";
import style from "./Skills.module.css";
import { Labels, Reliability, SCOPES, STATES, whyNotOffered } from "./Standing";
import { Uses } from "./Uses";

const LOOKS = [
  ["", "Formatted"],
  ["source", "Source"],
] as const;

interface Props {
  skill: Of<"Skill">;
  detail: Of<"SkillDetail">;
  workspace: string;
}

export function Skill({ id, tab }: { id: string; tab: string }) {
  const workspace = useWorkspace();
  const version = useSearchParams()[0].get("version") ?? "";
  const query = useRead("GetSkill", { skill: id, workspace_id: workspace, version }, { keep: true });
  const url = (tab: string) => skillUrl(id, workspace, tab, { version });
  const found = query.data?.skill;
  if (query.data && found?.shared_by && !query.error) return <SharedSkill skill={found} detail={query.data} />;
  return (
    <Page
      title={visible(query.data?.skill?.name ?? "Skill")}
      parent={[withQuery("/skills", { workspace }), "Skills"]}
      actions={found?.scope === "user" && found.digest && <ShareButton kind="skill" id={found.skill_id} />}
      tabs={[
        [url(""), "Overview"],
        [url("files"), "Files"],
        [url("versions"), "Versions"],
        [url("uses"), "Reliability"],
      ]}
    >
      <Loaded query={query}>
        {(detail) => {
          const { skill, content } = detail;
          if (!skill || skill.shared_by) return null;
          if (tab === "uses") return <Uses skill={skill} />;
          if (tab === "versions") return <Versions skill={skill} detail={detail} workspace={workspace} />;
          const Tab = tab === "files" ? Files : Overview;
          return (
            <>
              {content && content.skill?.digest !== skill.digest && (
                <div className={style.notice}>
                  <Info />
                  <span className="grow">
                    This is version <code>{content.skill?.digest.slice(0, 8)}</code>, which is not in use.
                  </span>
                  <LinkButton href={skillUrl(id, workspace, tab)}>Show the one in use</LinkButton>
                </div>
              )}
              <Tab skill={skill} detail={detail} workspace={workspace} />
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

function Overview({ skill, detail: { content, namesakes }, workspace }: Props) {
  const [search, setSearch] = useSearchParams();
  const [tone, state] = STATES[skill.status];
  const mined = useRead("ListCandidates", { skill_id: skill.skill_id }).data?.candidates;
  const promoted = mined?.find(({ state }) => state === "promoted");
  // Markdown can hide from a reader what a model would still read.
  const look = search.get("as") ?? (["untrusted", "refused"].includes(skill.status) ? "source" : "");
  const notes = [whyNotOffered(skill), ...skill.warnings.map(visible)].filter(Boolean);
  return (
    <>
      <div className="stack">
        <div className="row wrap">
          <Status tone={tone}>{state}</Status>
          <Labels skill={skill} />
        </div>
        <p className={style.lead}>{visible(content?.description ?? skill.description)}</p>
        {notes.length > 0 && (
          <div className={style.notice} data-tone={skill.warnings.length ? "warn" : tone}>
            <TriangleAlert />
            <ul className="grow">
              {notes.map((note) => (
                <li key={note}>
                  <Ticks text={note} />
                </li>
              ))}
            </ul>
          </div>
        )}
        <SkillActions skill={skill} version={content?.skill?.digest} workspace={workspace} />
      </div>
      <Facts
        facts={[
          ["Scope", SCOPES[skill.scope]],
          [skill.origin === "synced" ? "Follows" : "Source", visible(skill.source)],
          [
            "Promoted from",
            promoted && (
              <Link href={`/skills/candidates/${promoted.candidate_id}`}>
                Its candidate, where it can be rolled back
              </Link>
            ),
          ],
          ["Allowed tools", visible(content?.allowed_tools.join(", ") ?? "")],
          ["Reliability", content && <Reliability of={skill.reliability} />],
          ["Changed", <Time key="changed" at={skill.updated_at} />],
        ]}
      />
      {content && (
        <Section
          title="Instructions"
          actions={
            <Choices
              label="Show as"
              value={look}
              options={LOOKS}
              onChange={(as) => setSearch({ ...Object.fromEntries(search), as }, { replace: true })}
            />
          }
        >
          {look ? (
            <Code text={content.body} language="markdown" wrap />
          ) : (
            <Card>
              <Markdown text={content.body} />
            </Card>
          )}
        </Section>
      )}
      {namesakes.length > 0 && (
        <Section
          title="Others of this name"
          note="Only one of a name is offered: a workspace's, then yours, then the team's."
        >
          <Rows label="Others of this name" skills={namesakes} workspace={workspace} />
        </Section>
      )}
    </>
  );
}

function Files({ skill: { skill_id }, detail: { content }, workspace }: Props) {
  const [search] = useSearchParams();
  const open = search.get("path") ?? "SKILL.md";
  if (!content) return <Empty title="It was skipped, so none of its files are kept" />;
  return (
    <div className={style.files}>
      <ul aria-label="Files">
        {["SKILL.md", ...content.files].map((path) => (
          <li key={path}>
            <Link
              href={skillUrl(skill_id, workspace, "files", { version: search.get("version") ?? "", path })}
              aria-current={path === open || undefined}
            >
              <code>{visible(path)}</code>
            </Link>
          </li>
        ))}
      </ul>
      <div>
        <FileText version={{ skill: skill_id, workspace_id: workspace, version: content.skill?.digest }} path={open} />
      </div>
    </div>
  );
}

function Versions({ skill, detail: { versions, version_count }, workspace }: Props) {
  const may = useMay(skill.scope === "team" ? "admin" : "member");
  const revert = (version: string) =>
    skill.scope === "team"
      ? call("UpdateTeamSkill", { skill: skill.skill_id, version })
      : call("UpdateSkill", { skill: skill.skill_id, workspace_id: workspace, version });
  if (!versions.length) return <Empty title="It was skipped, so it has no versions" />;
  return (
    <div className="stack">
      <Table
        label="Versions"
        rows={versions}
        rowKey={(row) => row.digest}
        columns={[
          {
            name: "Version",
            kind: "main",
            cell: ({ digest, source }) => (
              <>
                <Link href={skillUrl(skill.skill_id, workspace, "", { version: digest })}>
                  <code>{digest.slice(0, 8)}</code>
                </Link>{" "}
                <span className="muted">{visible(source)}</span>
              </>
            ),
          },
          { name: "Added", minor: true, cell: (row) => <Time at={row.created_at} /> },
          {
            name: "State",
            cell: ({ digest }) =>
              digest === skill.digest ? (
                <Badge tone="good">In use</Badge>
              ) : (
                may && <Action run={() => revert(digest)}>Use this version</Action>
              ),
          },
        ]}
      />
      {version_count > versions.length && (
        <p className="muted">
          These are the newest {versions.length} of {count(version_count)}.
        </p>
      )}
    </div>
  );
}
