import { SearchX, WandSparkles } from "lucide-react";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { Link, useSearchParams } from "wouter";
import type { Of } from "../../api/client";
import { useRead } from "../../api/queries";
import { useWorkspace } from "../../shell/layout";
import { Button } from "../../ui/Button";
import { SearchBox, Select } from "../../ui/Form";
import { plural, visible } from "../../ui/format";
import { Badge, Ticks } from "../../ui/Marks";
import { Empty, Loaded, Problem } from "../../ui/States";
import { skillUrl } from "./links";
import style from "./Skills.module.css";
import { Labels, Reliability, SCOPES, STATES, whyNotOffered } from "./Standing";
import { TrustSkills } from "./TrustSkills";

const PAGE = 50;
const FOUND = 30;
const TYPING_MS = 200;

type Skill = Of<"Skill">;
type Listed = Pick<Skill, "skill_id" | "name" | "description" | "scope"> & Partial<Skill>;

function oneOf<Key extends string>(options: Record<Key, unknown>, value: string | null): Key | undefined {
  return (Object.keys(options) as Key[]).find((key) => key && key === value);
}

export function Library() {
  const [search, setSearch] = useSearchParams();
  const workspace = useWorkspace();
  const query = search.get("q") ?? "";
  const [scope, status] = [oneOf(SCOPES, search.get("scope")), oneOf(STATES, search.get("state"))];
  // What has been typed, until the URL has it.
  const [typed, setTyped] = useState<string>();
  const workspaces = useRead("ListWorkspaces", { limit: 500 });
  function set(name: string, value: string) {
    const next = new URLSearchParams(search);
    next.delete("after");
    // An empty workspace stays, or the chat's would come back.
    if (value || name === "workspace") next.set(name, value);
    else next.delete(name);
    setSearch(next, { replace: name === "q" && !!query });
  }
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => {
      set("q", typed);
      setTyped(undefined);
    }, TYPING_MS);
    return () => clearTimeout(timer);
  });
  const searching = !!query.trim();
  return (
    <div className="stack">
      <div className={style.filters}>
        <SearchBox
          label="Search by task or name"
          value={typed ?? query}
          onChange={({ target }) => setTyped(target.value)}
        />
        <Select aria-label="Workspace" value={workspace} onChange={({ target }) => set("workspace", target.value)}>
          <option value="">No workspace</option>
          {workspaces.data?.workspaces.map(({ workspace_id, name, path }) => (
            <option key={workspace_id} value={workspace_id} title={path}>
              {name}
            </option>
          ))}
        </Select>
        <Select
          aria-label="Scope"
          disabled={searching}
          value={searching ? "" : (scope ?? "")}
          onChange={({ target }) => set("scope", target.value)}
        >
          {Object.entries(SCOPES).map(([value, label]) => (
            <option key={value} value={value}>
              {label || "Any scope"}
            </option>
          ))}
        </Select>
        <Select
          aria-label="State"
          disabled={searching}
          value={searching ? "active" : (status ?? "")}
          onChange={({ target }) => set("state", target.value)}
        >
          {Object.entries(STATES).map(([value, [, label]]) => (
            <option key={value} value={value}>
              {label || "Any state"}
            </option>
          ))}
        </Select>
      </div>
      <Problem error={workspaces.error} />
      {workspace && <TrustSkills workspaceId={workspace} />}
      {searching ? (
        <Found query={query} workspace={workspace} />
      ) : (
        <Listing
          key={`${workspace} ${scope} ${status}`}
          workspace={workspace}
          filter={{ scope, status }}
          after={search.get("after") ?? ""}
          turn={(cursor) => set("after", cursor)}
        />
      )}
    </div>
  );
}

interface ListingProps {
  workspace: string;
  filter: Partial<Pick<Skill, "scope" | "status">>;
  after: string;
  turn: (cursor: string) => void;
}

// One page at a time, since all that is on show is fetched again at any news.
function Listing({ workspace, filter, after, turn }: ListingProps) {
  const page = useRead(
    "ListSkills",
    { workspace_id: workspace, ...filter, limit: PAGE, cursor: after },
    { keep: true },
  );
  const before = useRef(new Map<string, string>()).current;
  const top = useRef<HTMLDivElement>(null);
  function go(cursor: string) {
    turn(cursor);
    top.current?.focus({ preventScroll: true });
    top.current?.parentElement?.scrollIntoView();
  }
  return (
    <div ref={top} className={style.results} tabIndex={-1}>
      <Loaded query={page}>
        {({ skills, total, next_cursor }) =>
          total ? (
            <>
              <Rows label="Skills" skills={skills} workspace={workspace} />
              <div className="row">
                <span className="muted grow">
                  {total.toLocaleString()} {total === 1 ? "skill" : "skills"}
                </span>
                {after && (
                  <Button onClick={() => go(before.get(after) ?? "")}>
                    {before.has(after) ? "Previous" : "First page"}
                  </Button>
                )}
                {next_cursor && (
                  <Button
                    busy={page.isPlaceholderData}
                    onClick={() => {
                      before.set(next_cursor, after);
                      go(next_cursor);
                    }}
                  >
                    Next
                  </Button>
                )}
              </div>
            </>
          ) : filter.scope || filter.status ? (
            <Empty icon={SearchX} title="No skill fits these filters" />
          ) : (
            <Empty icon={WandSparkles} title="No skills yet">
              A skill is a folder of instructions that a model loads when a task needs them. Add one, or choose a
              workspace to see its own.
            </Empty>
          )
        }
      </Loaded>
    </div>
  );
}

function Found({ query, workspace }: { query: string; workspace: string }) {
  // The label keeps a skill from models, and not from its owner.
  const request = { query, workspace_id: workspace, local_only: true, limit: FOUND };
  const found = useRead("SearchSkills", request, { keep: true });
  const indexing = useRead("GetSkillIndex", {}).data?.waiting_skills;
  return (
    <Loaded query={found}>
      {({ skills, problem }) => {
        const [close, others] = [skills.filter((each) => each.close), skills.filter((each) => !each.close)];
        return (
          <>
            <Problem error={problem} />
            <p className="muted" role="status">
              {close.length ? plural(close.length, "close match", "close matches") : "No close match"} among the skills
              that are offered{skills.length === FOUND && `, of the best ${FOUND}`}.
              {!!indexing && ` The index still lacked ${plural(indexing, "skill")}, so search again soon.`}
            </p>
            <Rows label="Close matches" skills={close} workspace={workspace} />
            {others.length > 0 && <p className="muted">The nearest others</p>}
            <Rows label="The nearest others" skills={others} workspace={workspace} />
          </>
        );
      }}
    </Loaded>
  );
}

export function Rows({ label, skills, workspace }: { label: string; skills: Listed[]; workspace: string }) {
  if (!skills.length) return null;
  return (
    <ul className={style.rows} aria-label={label}>
      {skills.map((skill) => {
        const { skill_id, name, description, scope, status = "active", reason = "" } = skill;
        const [tone, state] = STATES[status];
        return (
          <Row
            key={skill_id}
            href={skillUrl(skill_id, workspace)}
            name={name}
            marks={
              <>
                {status !== "active" && <Badge tone={tone}>{state}</Badge>}
                <Labels skill={skill} />
              </>
            }
            detail={status === "active" ? visible(description) : <Ticks text={whyNotOffered({ status, reason })} />}
          >
            {status !== "skipped" && <Reliability of={skill.reliability} />}
            <span className={style.scope}>{SCOPES[scope]}</span>
          </Row>
        );
      })}
    </ul>
  );
}

interface RowProps {
  href: string;
  name: string;
  marks: ReactNode;
  detail: ReactNode;
  children: ReactNode;
}

export function Row({ href, name, marks, detail, children }: RowProps) {
  return (
    <li>
      <div className={style.about}>
        <div className="row wrap">
          <Link href={href}>{visible(name)}</Link>
          {marks}
        </div>
        <div className={style.detail}>{detail}</div>
      </div>
      <div className={style.aside}>{children}</div>
    </li>
  );
}
