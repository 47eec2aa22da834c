// One memory: where it came from, its history, and what can be done with it.
import { CopyPlus, Pencil, Trash2 } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { call, type Of } from "../../api/client";
import { SharedBy, useMay, useRead } from "../../api/queries";
import { Action, Button, LinkButton } from "../../ui/Button";
import { Field } from "../../ui/Form";
import { visible, words } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import { Card, Facts, Page, Section } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { ShareButton } from "../shared/ShareButton";
import { Edit } from "./Edit";
import style from "./Memory.module.css";
import { Labels, type Memory, memoryUrl, Place, placeOf } from "./parts";

const ORIGINS: Record<string, string> = {
  person: "Written by hand",
  model: "Stored by the model",
  import: "Imported from",
  corrections: "A repeated correction",
  taken: "Taken from",
  agent: "Stored by an outside agent",
};
const KEPT_IN_CHATS = "Chats that were given it keep it in their transcripts, and are told that it no longer holds.";

export function MemoryPage({ memory_id }: { memory_id: string }) {
  const query = useRead("GetMemory", { memory_id });
  const memory = query.data?.memory;
  const share = memory && (
    <SharedBy value={memory.shared_by}>
      <ShareButton kind="memory" id={memory_id} />
    </SharedBy>
  );
  return (
    <Page title={words(memory?.kind ?? "memory")} parent={["/memory", "Memory"]} actions={share}>
      <Loaded query={query}>{(detail) => memory && <Detail memory={memory} detail={detail} />}</Loaded>
    </Page>
  );
}

function Detail({ memory, detail: { history, copy_id } }: { memory: Memory; detail: Of<"MemoryDetail"> }) {
  const { origin, run_id, shared_by } = memory;
  const ofDeletedRun = !shared_by && (origin === "model" || origin === "corrections") && "Its chat was deleted";
  return (
    <>
      <div className="stack">
        <Card>
          <p className={style.text}>{memory.text}</p>
        </Card>
        {shared_by ? <Take memory={memory} copy_id={copy_id} /> : <Actions memory={memory} />}
      </div>
      <Facts
        facts={[
          ["Holds in", !shared_by && placeOf(memory)],
          ["Subject", memory.subject],
          ["Origin", `${ORIGINS[origin]} ${visible(memory.source)}`],
          [
            "Run",
            run_id ? (
              <Link key="" href={`/runs/${run_id}`}>
                The run that it came from
              </Link>
            ) : (
              ofDeletedRun
            ),
          ],
          ["Stored", <Time key="" at={memory.created_at} />],
        ]}
      />
      {history.length > 1 && (
        <Section title="History">
          <ul className={style.list}>
            {history.map((version) => (
              <Version key={version.memory_id} version={version} shown={version.memory_id === memory.memory_id} />
            ))}
          </ul>
        </Section>
      )}
    </>
  );
}

function Actions({ memory }: { memory: Memory }) {
  const [, navigate] = useLocation();
  const [editing, setEditing] = useState(false);
  const ask = {
    title: "Delete this memory?",
    detail: `It is erased with its history. ${KEPT_IN_CHATS}`,
    verb: "Delete",
  };
  const erase = async () => {
    await call("DeleteMemory", { memory_id: memory.memory_id });
    navigate("/memory", { replace: true });
  };
  return (
    <div className="row wrap">
      {useMay("member") && (
        <Button icon={Pencil} onClick={() => setEditing(true)}>
          Correct
        </Button>
      )}
      <Action icon={Trash2} ask={ask} run={erase}>
        Delete
      </Action>
      <Labels memory={memory} />
      {memory.superseded_by && <Badge tone="warn">Superseded</Badge>}
      {editing && <Edit memory={memory} onClose={() => setEditing(false)} />}
    </div>
  );
}

function Version({ version, shown }: { version: Memory; shown: boolean }) {
  const { memory_id, superseded_by } = version;
  const [, navigate] = useLocation();
  const may = useMay("member");
  const restore = (keep_both: boolean) => async () => {
    await call("RestoreMemory", { memory_id, keep_both });
    navigate(memoryUrl(memory_id), { replace: true });
  };
  const erase = async () => {
    await call("DeleteMemory", { memory_id, only_version: true });
    if (shown) navigate(memoryUrl(superseded_by), { replace: true });
  };
  return (
    <li>
      <Link href={memoryUrl(memory_id)} className={style.text}>
        {version.text}
      </Link>
      <div className="row wrap">
        <span className="muted">
          <Time at={version.created_at} />
        </span>
        <Labels memory={version} />
        {!superseded_by && <Badge tone="good">In use</Badge>}
        {superseded_by && may && (
          <>
            <Action run={restore(false)}>Put back</Action>
            <Action run={restore(true)}>Keep both</Action>
          </>
        )}
        {superseded_by && (
          <Action
            icon={Trash2}
            label="Delete this version"
            ask={{ title: "Delete this version?", detail: "It is erased. The others stay.", verb: "Delete" }}
            run={erase}
          />
        )}
      </div>
    </li>
  );
}

function Take({ memory, copy_id }: { memory: Memory; copy_id: string }) {
  const [, navigate] = useLocation();
  const [workspace_id, setWorkspace] = useState("");
  const may = useMay("member");
  const take = async () => {
    const taken = await call("TakeMemory", { memory_id: memory.memory_id, workspace_id });
    navigate(memoryUrl(taken.memory?.memory_id ?? ""));
  };
  return (
    <>
      <p className="muted">No model of yours is given it until you take a copy, which then never changes by itself.</p>
      {may && !copy_id && (
        <Field label="The copy holds in">
          <Place none="Every workspace" value={workspace_id} onChange={setWorkspace} />
        </Field>
      )}
      <div className="row wrap">
        {may && !copy_id && (
          <Action look="primary" icon={CopyPlus} run={take}>
            Take a copy
          </Action>
        )}
        {copy_id && <LinkButton href={memoryUrl(copy_id)}>Show your copy</LinkButton>}
        <Labels memory={memory} />
      </div>
    </>
  );
}
