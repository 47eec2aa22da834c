// The hooks that hold in a workspace, each command in full, and a person's trust in the workspace's own.
import { Trash2 } from "lucide-react";
import { useState } from "react";
import { call, type Of } from "../../api/client";
import { useMay, useRead } from "../../api/queries";
import { Action } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { visible } from "../../ui/format";
import { Status, type Tone } from "../../ui/Marks";
import { Card, Section } from "../../ui/Page";
import { Loaded, Problem } from "../../ui/States";
import { ALL } from "./parts";

type Hook = Of<"Hook">;

const STATES: Record<Hook["state"], [Tone, string]> = {
  "": ["neutral", ""],
  active: ["good", "Runs"],
  untrusted: ["warn", "Awaits your trust"],
  changed: ["warn", "Its script has changed"],
  gone: ["warn", "Gone from its file"],
};
const NOTE =
  "Commands that run in the sandbox around tool calls and at the end of a turn. They can block, and never approve.";
const REMOVING = { title: "Remove this hook?", detail: "It no longer runs in any workspace.", verb: "Remove" };

export function Hooks({ workspace_id }: { workspace_id: string }) {
  const query = useRead("ListHooks", { workspace_id, limit: ALL });
  if (query.data && !query.data.hooks.length && !query.data.skipped.length) return null;
  return (
    <Section title="Hooks" note={NOTE}>
      <Loaded query={query}>{(list) => <List key={workspace_id} workspace_id={workspace_id} list={list} />}</Loaded>
    </Section>
  );
}

function List({ workspace_id, list: { hooks, skipped, digest } }: { workspace_id: string; list: Of<"Hooks"> }) {
  const may = useMay("member");
  // A list that changes while it is on show must not be trusted by a click that was meant for the one before.
  const [read, setRead] = useState(digest);
  // One of the user's own needs trust too, where it runs a file of the workspace.
  const theirs = hooks.filter(({ file, programs }) => file || Object.keys(programs).length);
  return (
    <>
      {hooks.map((hook) => (
        <Shown key={`${hook.file} ${hook.name}`} hook={hook} may={may} />
      ))}
      {skipped.map((why) => (
        <Problem key={why} error={visible(`Skipped: ${why}`)} />
      ))}
      {may && (
        <div className="row wrap">
          {digest && theirs.some(({ state }) => state !== "active") && (
            <Action
              look="primary"
              run={async () => {
                setRead(digest);
                if (read !== digest) throw new Error("They have changed since you opened this page. Read them again.");
                await call("TrustHooks", { workspace_id, digest });
              }}
            >
              Trust these hooks
            </Action>
          )}
          {theirs.some(({ state }) => state !== "untrusted") && (
            <Action run={() => call("DistrustHooks", { workspace_id })}>Distrust these hooks</Action>
          )}
        </div>
      )}
    </>
  );
}

function Shown({
  hook: { name, event, matcher, condition, command, file, state, programs },
  may,
}: {
  hook: Hook;
  may: boolean;
}) {
  const scripts = Object.keys(programs);
  return (
    <Card className="stack">
      <div className="row wrap">
        <strong>{visible(event)}</strong>
        {(matcher || condition) && <code>{visible([matcher, condition].filter(Boolean).join(", if "))}</code>}
        <span className="muted">{file ? visible(file) : "Yours"}</span>
        <span className="grow" />
        <Status tone={STATES[state][0]}>{STATES[state][1]}</Status>
        {may && !file && (
          <Action icon={Trash2} label="Remove the hook" ask={REMOVING} run={() => call("RemoveHook", { name })} />
        )}
      </div>
      <Code text={command} language="bash" wrap />
      {scripts.length > 0 && <p>The trust also covers these files: {visible(scripts.join(", "))}</p>}
    </Card>
  );
}
