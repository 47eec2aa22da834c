// What the agents of a team tell each other: a workspace's tasks, or a run and its children.
import { Lock, Pencil, Plus, Trash2, X } from "lucide-react";
import { type FormEvent, useRef, useState } from "react";
import { call, type Of } from "../../api/client";
import { useChange, useMay, usePages, useRead } from "../../api/queries";
import { useWorkspace } from "../../shell/layout";
import { Action, Button } from "../../ui/Button";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Checkbox, Field, Input, Select, TextArea } from "../../ui/Form";
import { visible, words } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Loaded, More, Problem } from "../../ui/States";
import { Tab, WorkspaceFilter } from "./Tab";
import style from "./Tasks.module.css";
import { distinct, messageKey, passage } from "./wording";

type Team = { workspace_id: string } | { run_id: string };
type Message = Of<"TeamMessage">;

const LOCAL = <Lock role="img" aria-label="Local only" />;

export function Messages() {
  const workspaces = useRead("ListWorkspaces", { limit: 500 }).data?.workspaces ?? [];
  const workspace_id = useWorkspace() || (workspaces.length === 1 && workspaces[0]?.workspace_id) || "";
  return (
    <Tab>
      <div className={style.filters}>
        <WorkspaceFilter />
      </div>
      {workspace_id ? (
        <Shared key={workspace_id} team={{ workspace_id }} />
      ) : (
        <Section title="Messages" note="Choose a workspace to write to its agents, and for their bulletin and context.">
          <Thread team={{ workspace_id }} closed />
        </Section>
      )}
    </Tab>
  );
}

export function Shared({ team, closed }: { team: Team; closed?: boolean }) {
  return (
    <>
      <Section title="Messages">
        <Thread team={team} closed={closed} />
      </Section>
      <Bulletin team={team} />
      <Context team={team} />
    </>
  );
}

interface ThreadProps {
  team: Team;
  /** Only the messages from and to this one. */
  agent?: string;
  /** Nobody is left to write to. */
  closed?: boolean;
}

export function Thread({ team, agent, closed }: ThreadProps) {
  const query = usePages("ListTeamMessages", { ...team, agent, limit: 20 }, (page) => page.messages);
  const may = useMay("member") && !closed;
  const agents = useRead("ListTeamAgents", { ...team, limit: 500 }, { enabled: may && !agent }).data?.agents ?? [];
  const send = useChange("SendTeamMessage");
  const [question, setQuestion] = useState<Message>();
  const input = useRef<HTMLInputElement>(null);
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = event.currentTarget;
    const fields = new FormData(form);
    const target = question ? { reply_to: question.message_id } : { ...team, to: agent ?? String(fields.get("to")) };
    const onSuccess = () => {
      form.reset();
      setQuestion(undefined);
    };
    if (!send.isPending) send.mutate({ ...target, text: String(fields.get("text")) }, { onSuccess });
  }
  return (
    <>
      {may && (
        <form className={style.write} onSubmit={submit}>
          {question ? (
            <Button icon={X} onClick={() => setQuestion(undefined)}>
              Answering {visible(question.sender)}
            </Button>
          ) : (
            !agent && (
              <Select name="to" aria-label="To">
                <option value="all">To all</option>
                {agents.map(({ agent_id, name }) => (
                  <option key={agent_id} value={agent_id}>
                    To {visible(name)}
                  </option>
                ))}
              </Select>
            )
          )}
          <Input ref={input} name="text" aria-label="Message to agents" placeholder="Write a message" required />
          <Button type="submit" busy={send.isPending}>
            Send
          </Button>
          <Problem error={send.error} />
        </form>
      )}
      <Loaded query={query} empty={<p className="muted">There is no message.</p>}>
        {(messages) => (
          <ul className={style.list} aria-label="Messages, newest first">
            {distinct(messages).map((message) => (
              <li key={message.message_id}>
                <div className="row wrap">
                  <strong>{passage(message)}</strong>
                  <Fate copies={messages.filter((copy) => messageKey(copy) === messageKey(message))} />
                  {message.local_only && LOCAL}
                  <span className={style.when}>
                    <Time at={message.created_at} />
                  </span>
                </div>
                <p className={style.text}>{visible(message.text)}</p>
                {may && message.kind === "question" && message.status !== "answered" && message.sender_id && (
                  <div>
                    <Button onClick={() => [setQuestion(message), input.current?.focus()]}>Answer</Button>
                  </div>
                )}
              </li>
            ))}
          </ul>
        )}
      </Loaded>
      <More query={query} />
    </>
  );
}

/** A broadcast has a copy for each reader, and so may have fared in several ways. */
function Fate({ copies }: { copies: Message[] }) {
  return [...new Set(copies.map(({ status }) => status))].map((status) => {
    const readers = copies.filter((copy) => copy.status === status).map(({ recipient }) => recipient);
    return (
      <span key={status} title={visible(readers.join(", "))}>
        <Badge tone={status === "undelivered" ? "warn" : "neutral"}>
          {words(status)}
          {copies.length > 1 && `: ${readers.length}`}
        </Badge>
      </span>
    );
  });
}

function Bulletin({ team }: { team: Team }) {
  const query = usePages("ListBulletin", { ...team, limit: 20 }, (page) => page.posts);
  const post = useChange("PostToBulletin");
  const may = useMay("member");
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = event.currentTarget;
    const text = String(new FormData(form).get("text"));
    if (!post.isPending) post.mutate({ ...team, text }, { onSuccess: () => form.reset() });
  }
  return (
    <Section title="Bulletin" note="Each agent that joins gets it in brief.">
      {may && (
        <form className={style.write} onSubmit={submit}>
          <Input name="text" aria-label="New post" placeholder="Write a post" required />
          <Button type="submit" busy={post.isPending}>
            Post
          </Button>
          <Problem error={post.error} />
        </form>
      )}
      <Loaded query={query} empty={<p className="muted">There is no post.</p>}>
        {(posts) => (
          <ul className={style.list} aria-label="Posts">
            {posts.map(({ post_id, author, text, local_only, created_at }) => (
              <li key={post_id}>
                <div className="row wrap">
                  <strong>{visible(author)}</strong>
                  {local_only && LOCAL}
                  <span className={style.when}>
                    <Time at={created_at} />
                  </span>
                  {may && (
                    <Action icon={Trash2} label="Remove the post" run={() => call("RemoveBulletinPost", { post_id })} />
                  )}
                </div>
                <p className={style.text}>{visible(text)}</p>
              </li>
            ))}
          </ul>
        )}
      </Loaded>
      <More query={query} />
    </Section>
  );
}

type Entry = Partial<Of<"TeamContextEntry">>;

function Context({ team }: { team: Team }) {
  const query = usePages("ListTeamContext", { ...team, limit: 50 }, (page) => page.entries);
  const may = useMay("member");
  const [editing, setEditing] = useState<Entry>();
  const add = may && (
    <Button icon={Plus} onClick={() => setEditing({})}>
      Add a key
    </Button>
  );
  return (
    <Section title="Shared context" note="Values that agents read and write by key." actions={add}>
      <Loaded query={query} empty={<p className="muted">There is no key.</p>}>
        {(entries) => (
          <ul className={style.list} aria-label="Keys">
            {entries.map((entry) => (
              <li key={entry.key}>
                <div className="row wrap">
                  <code className={style.text}>{entry.key}</code>
                  {entry.local_only && LOCAL}
                  <span className={style.when}>
                    {visible(entry.author)}, version {entry.version}
                  </span>
                  {may && <Button icon={Pencil} label={`Edit ${entry.key}`} onClick={() => setEditing(entry)} />}
                </div>
                <p className={style.text}>{visible(entry.value)}</p>
              </li>
            ))}
          </ul>
        )}
      </Loaded>
      <More query={query} />
      {editing && <EditEntry team={team} entry={editing} onClose={() => setEditing(undefined)} />}
    </Section>
  );
}

function EditEntry({ team, entry, onClose }: { team: Team; entry: Entry; onClose: () => void }) {
  const set = useChange("SetTeamContext");
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const [key, value] = [entry.key ?? String(form.get("key")), String(form.get("value"))];
    set.mutate({ ...team, key, value, version: entry.version, local_only: form.has("local") }, { onSuccess: onClose });
  }
  return (
    <Dialog title={entry.key ?? "Add a key"} onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        {!entry.key && (
          <Field label="Key">
            <Input name="key" required data-autofocus />
          </Field>
        )}
        <Field label="Value" hint={entry.key && "An empty value removes the key."}>
          <TextArea name="value" rows={5} defaultValue={entry.value} required={!entry.key} data-autofocus />
        </Field>
        <Checkbox name="local" defaultChecked={entry.local_only}>
          Only local-only agents can read it
        </Checkbox>
        <FormEnd verb="Save" error={set.error} busy={set.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}
