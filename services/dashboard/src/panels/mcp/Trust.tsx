// A workspace's list in full, and what a person grants with their trust.
import type { FormEvent } from "react";
import { call, type Of } from "../../api/client";
import { useChange, useMay } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { Checkbox, Field, Input } from "../../ui/Form";
import { visible } from "../../ui/format";
import { Section } from "../../ui/Page";
import { Problem } from "../../ui/States";
import type { Server } from "./parts";

interface Props {
  workspace_id: string;
  list: Of<"McpList">;
  servers: Server[];
}

export function Trust({ workspace_id, list, servers }: Props) {
  const trust = useChange("TrustMcpList");
  const may = useMay("member");
  if (list.problem) return <Problem error={list.problem} />;
  const trusted = list.trust === "trusted";
  const changed = list.trust === "changed" ? "It, or a program that it names, has changed since you trusted it. " : "";
  const note = trusted
    ? "You have trusted it as it is now."
    : `${changed}None of its servers starts until you trust it.`;
  const revoke = <Action run={() => call("DistrustMcpList", { workspace_id })}>Stop trusting</Action>;
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const all = (name: string) => form.getAll(name).map(String);
    const given = list.variables.map((name) => [name, String(form.get(`$${name}`))]).filter(([, value]) => value);
    const terms = { network: all("network"), trust_annotations: all("annotations") };
    trust.mutate({ workspace_id, digest: list.digest, variables: Object.fromEntries(given), ...terms });
  }
  return (
    <Section title="The workspace's .mcp.json" note={note} actions={may && trusted && revoke}>
      <form className="stack" onSubmit={submit}>
        <Code text={list.text.trim()} language="json" wrap />
        {list.programs.length > 0 && <p>The trust also covers these files: {visible(list.programs.join(", "))}</p>}
        {may && !trusted && (
          <>
            {servers
              .filter((server) => server.from_workspace)
              .map(({ name, http }) => (
                <div key={name} className="row wrap">
                  {!http && (
                    <Checkbox name="network" value={name}>
                      Give {visible(name)} the network
                    </Checkbox>
                  )}
                  <Checkbox name="annotations" value={name}>
                    Run unasked what {visible(name)} calls read-only
                  </Checkbox>
                </div>
              ))}
            {list.variables.map((name) => (
              <Field key={name} label={name} hint="The list gets this value, which is stored encrypted.">
                <Input name={`$${name}`} type="password" autoComplete="new-password" />
              </Field>
            ))}
            <div className="row wrap">
              <Button type="submit" look="primary" busy={trust.isPending}>
                Trust this list
              </Button>
              <Problem error={trust.error} />
            </div>
          </>
        )}
      </form>
    </Section>
  );
}
