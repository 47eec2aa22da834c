// Who may write which file, and who waits for it.
import { FileLock } from "lucide-react";
import { type FormEvent, useState } from "react";
import { Link } from "wouter";
import { call, type Of } from "../../api/client";
import { useChange, useMay, usePages, useRead } from "../../api/queries";
import { useWorkspace } from "../../shell/layout";
import { Action, Button } from "../../ui/Button";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Field, Select } from "../../ui/Form";
import { visible } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import { Empty, Loaded, More } from "../../ui/States";
import { lastName } from "../runs/wording";
import { Tab, WorkspaceFilter } from "./Tab";
import style from "./Tasks.module.css";

type Claim = Of<"FileClaim">;

export function Claims() {
  const query = usePages("ListClaims", { workspace_id: useWorkspace(), limit: 100 }, (page) => page.claims);
  const [moving, setMoving] = useState<Claim>();
  const may = useMay("member");
  const empty = (
    <Empty icon={FileLock} title="No file is claimed">
      Agents that work together claim each file that they write, so that it has one writer.
    </Empty>
  );
  return (
    <Tab>
      <div className="stack">
        <div className={style.filters}>
          <WorkspaceFilter />
        </div>
        <Loaded query={query} empty={empty}>
          {(claims) => (
            <ul className={style.list} aria-label="Claims">
              {claims.map((claim) => (
                <li key={claim.claim_id} className={style.entry}>
                  <About claim={claim} />
                  {may && (
                    <div className="row wrap">
                      <Button onClick={() => setMoving(claim)}>Transfer</Button>
                      <Action run={() => call("ReleaseClaim", { claim_id: claim.claim_id })}>Release</Action>
                    </div>
                  )}
                </li>
              ))}
            </ul>
          )}
        </Loaded>
        <More query={query} />
      </div>
      {moving && <Transfer claim={moving} onClose={() => setMoving(undefined)} />}
    </Tab>
  );
}

function About({ claim: { path, workspace, holder, label, clone_id, expires_at, waiting } }: { claim: Claim }) {
  const href = `${holder.startsWith("tsk_") ? "/tasks" : "/runs"}/${holder}`;
  return (
    <div>
      <div className="row wrap">
        <code className={style.text}>{path === "." ? "Every file" : visible(path)}</code>
        <span className="muted">in {visible(lastName(workspace))}</span>
        {clone_id && <Badge>In a clone</Badge>}
      </div>
      <p className="muted">
        Held by {holder === "person" ? "you" : <Link href={href}>{visible(label.replace(` (${holder})`, ""))}</Link>}{" "}
        {expires_at ? (
          <>
            until <Time at={expires_at} />
          </>
        ) : (
          "while it is at work"
        )}
        {waiting.length > 0 && `. Waiting for it: ${visible(waiting.join(", "))}`}
      </p>
    </div>
  );
}

function Transfer({ claim, onClose }: { claim: Claim; onClose: () => void }) {
  const { claim_id, workspace_id, holder } = claim;
  const transfer = useChange("TransferClaim");
  const agents = useRead("ListTeamAgents", { workspace_id, limit: 500 }).data?.agents ?? [];
  const takers = [
    ...(holder === "person" ? [] : [["me", "You, so that no agent writes it"]]),
    ...agents.filter((it) => it.run_id).map((it) => [it.agent_id, visible(`${it.name}: ${it.work.slice(0, 60)}`)]),
  ].filter(([id]) => id !== holder);
  function send(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    transfer.mutate({ claim_id, to: String(new FormData(event.currentTarget).get("to")) }, { onSuccess: onClose });
  }
  return (
    <Dialog title={`Transfer ${visible(claim.path)}`} onClose={onClose}>
      <form className="stack" onSubmit={send}>
        <Field label="To" hint={!takers.length && "No agent is at work in this workspace."}>
          <Select name="to" required data-autofocus>
            {takers.map(([id, name]) => (
              <option key={id} value={id}>
                {name}
              </option>
            ))}
          </Select>
        </Field>
        <FormEnd verb="Transfer" error={transfer.error} busy={transfer.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}
