import { Plus, Scale, Trash2 } from "lucide-react";
import { type FormEvent, useState } from "react";
import { Link, useSearchParams } from "wouter";
import { call, type Of } from "../../api/client";
import { useChange, useMay, usePages, useRead, useTeam } from "../../api/queries";
import { useBeside } from "../../shell/layout";
import { Action, Button } from "../../ui/Button";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Checkbox, Choices, Field, Input, Select } from "../../ui/Form";
import { words } from "../../ui/format";
import { Badge, Ticks } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Empty, Loaded, More, Problem } from "../../ui/States";
import { Explain, VERDICT_TONES } from "./Explain";
import { PlaceSelect, placeFields, usePlaces } from "./places";
import style from "./Rules.module.css";
import { spelled } from "./wording";

const VERDICTS = [
  ["allow", "Allow"],
  ["ask", "Ask"],
  ["deny", "Deny"],
] as const;
const KINDS = [
  ["command", "A command"],
  ["path", "A path"],
  ["host", "A host"],
  ["tool", "A whole tool"],
  ["server", "An MCP server"],
] as const;
const WHOSE = [
  ["mine", "For me"],
  ["team", "For the team"],
] as const;
const DECIDERS = ["The requester", "An approver other than the requester", "Two approvers other than the requester"];
const PATH_TOOLS = { "": "Reading and changing", read: "Reading", edit: "Changing" };
const TOOLS = {
  shell: "Any command",
  edit: "All edits",
  read: "All reading",
  outside: "All outside searches and pages",
  search_papers: "Searching the scholarly indexes",
  search_web: "Searching the web",
  fetch_page: "Fetching any page",
};

export function Rules() {
  const [search, setSearch] = useSearchParams();
  const beside = useBeside();
  const place = search.get("in") ?? (beside.sessionId || beside.workspaceId);
  const [adding, setAdding] = useState(false);
  const [may, admin] = [useMay("member"), useMay("admin")];
  const query = usePages("ListRules", placeFields(place), ({ rules }) => rules);
  const { error } = usePlaces();
  const actions = (
    <>
      <PlaceSelect
        aria-label="Rules that hold in"
        className={style.filter}
        none="Anywhere"
        value={place}
        onChange={({ target }) => setSearch({ in: target.value })}
      />
      {may && (
        <Button look="primary" icon={Plus} onClick={() => setAdding(true)}>
          Add a rule
        </Button>
      )}
    </>
  );
  const empty = (
    <Empty icon={Scale} title="No rules">
      The mode alone decides what asks. Add a rule here, or remember an approval.
    </Empty>
  );
  return (
    <>
      <Section
        title="Rules"
        note="Deny wins, then ask, then allow. A workspace's own file can only tighten them."
        actions={actions}
      >
        <Problem error={error} />
        <Limits />
        <Loaded query={query} empty={empty}>
          {(rules) => (
            <ul className={style.lines} aria-label="Rules">
              {rules.map((rule) => (
                <Rule key={rule.rule_id} rule={rule} removable={rule.team ? admin : may} />
              ))}
            </ul>
          )}
        </Loaded>
        <More query={query} />
      </Section>
      {may && <Explain key={place} start={place} />}
      {adding && <AddRule start={place} onClose={() => setAdding(false)} />}
    </>
  );
}

function Limits() {
  const { data } = useRead("GetPolicy", {});
  const admin = useMay("admin");
  if (!data?.barred_modes.length && !data?.allowed_models.length) return null;
  return (
    <p className="muted">
      {data.barred_modes.length > 0 && `An admin has set the highest mode to ${data.highest_mode}. `}
      {data.allowed_models.length > 0 && `The allowed models are ${data.allowed_models.join(", ")}. `}
      {admin && <Link href="/settings/server/policy">Change the limits</Link>}
    </p>
  );
}

function Rule({ rule, removable }: { rule: Of<"Rule">; removable: boolean }) {
  const { workspaces, sessions } = usePlaces();
  const { rule_id, workspace_id, session_id } = rule;
  const text = spelled(rule.text);
  const workspace = workspaces.find((each) => each.workspace_id === workspace_id);
  const session = sessions.find((each) => each.session_id === session_id);
  return (
    <li>
      <span className={style.verdict}>
        <Badge tone={VERDICT_TONES[rule.verdict]}>{words(rule.verdict)}</Badge>
      </span>
      <div className="grow">
        <Ticks text={text.replace(/^\w+ /, "")} />
        <small>
          {workspace_id && <Link href={`/workspaces/${workspace_id}`}>In {workspace?.name ?? "one workspace"}</Link>}
          {session_id && <Link href={`/chat/${session_id}`}>In the session {session?.title ?? session_id}</Link>}
          {rule.team
            ? `For the whole team, set by ${rule.added_by}`
            : !workspace_id && !session_id && "In all your work"}
          {rule.remembered && " · remembered from an approval"}
          {rule.overruled && " · overruled by the highest mode"}
          {rule.approvers > 0 && <TooFew needed={rule.approvers} />}
        </small>
      </div>
      {removable && (
        <Action
          icon={Trash2}
          label={`Remove: ${text.replaceAll("`", "")}`}
          ask={{ title: "Remove this rule?", detail: <Ticks text={text} />, verb: "Remove" }}
          run={() => call(rule.team ? "RemoveTeamRule" : "RemoveRule", { rule_id })}
        />
      )}
    </li>
  );
}

function TooFew({ needed }: { needed: number }) {
  const counts = useRead("ListTeammates", { limit: 1 }).data?.counts;
  const able = (counts?.approver ?? 0) + (counts?.admin ?? 0);
  if (!counts || able > needed) return null;
  const whose = able === needed ? "their own requests" : "its requests";
  return <strong>{` · Only ${able} of the team can approve, so ${whose} cannot be approved`}</strong>;
}

function AddRule({ start, onClose }: { start: string; onClose: () => void }) {
  const { usual } = usePlaces();
  const [verdict, setVerdict] = useState<(typeof VERDICTS)[number][0]>("allow");
  const [kind, setKind] = useState<(typeof KINDS)[number][0]>("command");
  const [chosen, setPlace] = useState<string>();
  const place = chosen ?? (start || usual);
  const [whose, setWhose] = useState<(typeof WHOSE)[number][0]>("mine");
  const [team, admin] = [useTeam(), useMay("admin")];
  const [addMine, addTeams] = [useChange("AddRule"), useChange("AddTeamRule")];
  const add = whose === "team" ? addTeams : addMine;
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const text = (name: string) => String(form.get(name) ?? "").trim();
    const rule = { command: text("command"), path: text("path"), host: text("host"), tool: text("tool") };
    const reach = { network: form.has("network"), git_write: form.has("git_write") };
    const [fields, then] = [{ verdict, server: text("server"), ...rule, ...reach }, { onSuccess: onClose }];
    if (whose === "team") addTeams.mutate({ ...fields, approvers: Number(text("approvers")) }, then);
    else addMine.mutate({ ...fields, ...placeFields(place) }, then);
  }
  const grant = verdict === "allow" ? "With" : "Only when it asks for";
  return (
    <Dialog title="Add a rule" onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <div className="row wrap">
          {team && admin && <Choices label="Whose rule" value={whose} options={WHOSE} onChange={setWhose} />}
          <Choices label="Verdict" value={verdict} options={VERDICTS} onChange={setVerdict} />
          <Choices label="About" value={kind} options={KINDS} onChange={setKind} />
        </div>
        {kind === "command" && (
          <>
            <Field label="Command" hint="One simple command. A lone * stands for any words, as in pytest *">
              <Input name="command" className={style.code} autoCapitalize="off" data-autofocus />
            </Field>
            <Checkbox name="network">{grant} the network</Checkbox>
            <Checkbox name="git_write">{grant} changes to .git</Checkbox>
          </>
        )}
        {kind === "path" && (
          <Field label="Path" hint="A pattern as in .gitignore, such as customers/ or *.sql">
            <Input name="path" className={style.code} autoCapitalize="off" required />
          </Field>
        )}
        {kind === "host" && (
          <Field label="Host" hint="Pages fetched from it. *.example.org also covers the names below example.org">
            <Input name="host" className={style.code} autoCapitalize="off" required />
          </Field>
        )}
        {kind === "server" && (
          <>
            <Field label="Server" hint="Its name, or * for any">
              <Input name="server" className={style.code} autoCapitalize="off" required />
            </Field>
            <Field label="Tool" hint="As the server names it, such as get_*. Left empty, all of them">
              <Input name="tool" className={style.code} autoCapitalize="off" />
            </Field>
          </>
        )}
        {(kind === "path" || kind === "tool") && (
          <Field key={kind} label="Covers">
            <Select name="tool">
              {Object.entries(kind === "path" ? PATH_TOOLS : TOOLS).map(([tool, label]) => (
                <option key={tool} value={tool}>
                  {label}
                </option>
              ))}
            </Select>
          </Field>
        )}
        {whose === "mine" && (
          <Field label="Holds in">
            <PlaceSelect none="All my work" value={place} onChange={({ target }) => setPlace(target.value)} />
          </Field>
        )}
        {whose === "team" && verdict === "ask" && (
          <Field label="Who approves" hint="Approvers and admins see the call, but not the session.">
            <Select name="approvers">
              {DECIDERS.map((label, needed) => (
                <option key={label} value={needed}>
                  {label}
                </option>
              ))}
            </Select>
          </Field>
        )}
        <FormEnd verb="Add" error={add.error} busy={add.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}
