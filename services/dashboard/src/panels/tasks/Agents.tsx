// The queue's agents, and the named agents whose instructions they can have, each with its record.
import { Plus, Trash2 } from "lucide-react";
import { type FormEvent, useState } from "react";
import { Link, useLocation, useSearchParams } from "wouter";
import { call, type Of } from "../../api/client";
import { useChange, useMay, usePages, useRead } from "../../api/queries";
import { useWorkspace } from "../../shell/layout";
import { Action, Button } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Checkbox, Field, TextArea } from "../../ui/Form";
import { count, money, percent, visible, words } from "../../ui/format";
import { Facts, Page, Section } from "../../ui/Page";
import { Loaded, More, Problem } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import { Tab, WorkspaceFilter } from "./Tab";
import style from "./Tasks.module.css";

type Agent = Of<"NamedAgent">;

const EXAMPLE =
  "---\nname: reviewer\ndescription: Reviews a change.\ntools: read_file, grep\n---\nList what could break.";
const REMOVING = {
  title: "Remove this agent?",
  detail: "Its instructions and its record are deleted.",
  verb: "Remove",
};

const QUEUE_COLUMNS: Column<Of<"TaskAgent">>[] = [
  { name: "Agent", kind: "main", cell: ({ agent }) => visible(agent) },
  {
    name: "Now",
    cell: ({ task_id }) =>
      task_id ? (
        <Link href={`/tasks/${task_id}`} className={style.link}>
          At work
        </Link>
      ) : (
        "Idle"
      ),
  },
  { name: "Succeeded", kind: "number", cell: ({ succeeded, failed }) => outOf(succeeded, failed) },
  { name: "Cost", kind: "number", minor: true, cell: ({ cost_usd }) => money(cost_usd) },
];

function outOf(good = 0, bad = 0): string {
  return good + bad ? `${count(good)} of ${count(good + bad)}` : "None yet";
}

function reliability({ record }: Agent): string {
  return record && record.successes + record.failures ? `${percent(record.low)} to ${percent(record.high)}` : "Unknown";
}

export function Agents() {
  const workspace_id = useWorkspace();
  const named = useRead("ListAgents", { workspace_id, limit: 500 });
  const queue = usePages("ListTaskAgents", { limit: 100 }, (page) => page.agents);
  const [adding, setAdding] = useState(false);
  const add = useMay("member") && (
    <Button icon={Plus} onClick={() => setAdding(true)}>
      Add an agent
    </Button>
  );
  const columns: Column<Agent>[] = [
    {
      name: "Agent",
      kind: "main",
      cell: ({ name, description }) => (
        <>
          <Link href={`/tasks/agent?${new URLSearchParams({ name, workspace: workspace_id })}`}>{visible(name)}</Link>{" "}
          <span className="muted">{visible(description)}</span>
        </>
      ),
    },
    { name: "From", minor: true, cell: ({ source }) => (source ? "The workspace" : "You") },
    {
      name: "Succeeded",
      kind: "number",
      minor: true,
      cell: ({ record }) => outOf(record?.successes, record?.failures),
    },
    { name: "Reliability", kind: "number", cell: reliability },
  ];
  return (
    <Tab>
      <div className={style.filters}>
        <WorkspaceFilter none="No workspace" />
      </div>
      <Section title="Named agents" note="Reliability is the 95% interval for the share of successes." actions={add}>
        <Loaded query={named}>
          {({ agents, problems, models_digest }) => (
            <>
              {agents.length ? (
                <Table
                  label="Named agents"
                  rows={agents}
                  rowKey={(it) => `${it.source} ${it.name}`}
                  columns={columns}
                />
              ) : (
                <p className="muted">There is none. A workspace can have them in .terret/agents or .claude/agents.</p>
              )}
              {models_digest && <TrustModels workspace_id={workspace_id} digest={models_digest} agents={agents} />}
              {problems.map((problem) => (
                <Problem key={problem} error={visible(problem)} />
              ))}
            </>
          )}
        </Loaded>
      </Section>
      <Section title="The queue's agents">
        <Loaded query={queue} empty={<p className="muted">None has had a task yet.</p>}>
          {(agents) => (
            <Table label="The queue's agents" rows={agents} rowKey={(it) => it.agent} columns={QUEUE_COLUMNS} />
          )}
        </Loaded>
        <More query={queue} />
      </Section>
      {adding && <Add onClose={() => setAdding(false)} />}
    </Tab>
  );
}

function TrustModels({ agents, ...which }: { workspace_id: string; digest: string; agents: Agent[] }) {
  const may = useMay("member");
  const wishes = agents.filter((it) => it.untrusted_model).map((it) => `${it.name} prefers ${it.untrusted_model}`);
  return (
    <div className="row wrap">
      <p className="grow">
        {wishes.length
          ? `${visible(wishes.join(", "))}. A model decides where your code is sent, so that needs your trust.`
          : "You have trusted the models that the workspace's agents prefer."}
      </p>
      {may && (
        <Action run={() => call("TrustAgentModels", { ...which, revoke: !wishes.length })}>
          {wishes.length ? "Trust" : "Stop trusting"}
        </Action>
      )}
    </div>
  );
}

function Add({ onClose }: { onClose: () => void }) {
  const add = useChange("AddAgent");
  function send(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    add.mutate({ text: String(form.get("text")), replace: form.has("replace") }, { onSuccess: onClose });
  }
  return (
    <Dialog title="Add a named agent" onClose={onClose}>
      <form className="stack" onSubmit={send}>
        <Field label="Its Markdown file">
          <TextArea name="text" rows={10} placeholder={EXAMPLE} spellCheck={false} required data-autofocus />
        </Field>
        <Checkbox name="replace">Replace one of the same name, and keep its record</Checkbox>
        <FormEnd verb="Add" error={add.error} busy={add.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}

export function AgentPage() {
  const name = useSearchParams()[0].get("name") ?? "";
  const workspace_id = useWorkspace();
  const [, go] = useLocation();
  const query = useRead("GetAgent", { name, workspace_id });
  const list = `/tasks/agents?${new URLSearchParams({ workspace: workspace_id })}`;
  const remove = useMay("member") && query.data?.source === "" && (
    <Action
      icon={Trash2}
      label="Remove the agent"
      ask={REMOVING}
      run={() => call("RemoveAgent", { name }).then(() => go(list))}
    />
  );
  return (
    <Page title={visible(name)} parent={[list, "Agents"]} actions={remove}>
      <Loaded query={query}>
        {(agent) => (
          <>
            <Facts
              facts={[
                ["When to use it", visible(agent.description)],
                ["From", visible(agent.source) || "You"],
                ["Tools", visible(agent.tools.join(", ")) || "Those of whoever starts it"],
                ["Not these", visible(agent.disallowed_tools.join(", "))],
                ["Model", visible(agent.model) || "Terret chooses"],
                ["Freest mode", words(agent.mode)],
                ["Succeeded", outOf(agent.record?.successes, agent.record?.failures)],
                ["Checks passed", outOf(agent.record?.checks_passed, agent.record?.checks_failed)],
                ["Reliability", reliability(agent)],
                ["Warnings", visible(agent.warnings.join(" "))],
              ]}
            />
            <Section title="Instructions">
              <Code text={agent.instructions} language="markdown" wrap />
            </Section>
          </>
        )}
      </Loaded>
    </Page>
  );
}
