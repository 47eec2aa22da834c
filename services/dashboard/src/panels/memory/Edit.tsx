// Adds a memory, or corrects one.
import { type FormEvent, useState } from "react";
import { useLocation } from "wouter";
import type { Of } from "../../api/client";
import { useChange } from "../../api/queries";
import { useBeside } from "../../shell/layout";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Checkbox, Choices, Field, TextArea } from "../../ui/Form";
import { type Memory, memoryUrl, Place } from "./parts";

const KINDS = [
  ["fact", "Fact"],
  ["preference", "Preference"],
] as const;

export function Edit({ memory, onClose }: { memory?: Memory; onClose: () => void }) {
  const [, navigate] = useLocation();
  const [text, setText] = useState(memory?.text ?? "");
  const [kind, setKind] = useState<"fact" | "preference">(memory?.kind || "fact");
  const [workspace_id, setWorkspace] = useState(useBeside().workspaceId ?? "");
  const [local_only, setLocalOnly] = useState(false);
  const [add, correct] = [useChange("AddMemory"), useChange("CorrectMemory")];
  // Its page shows what it superseded.
  const onSuccess = (stored: Of<"StoredMemory">) => {
    onClose();
    if (stored.memory && (stored.replaced || stored.known)) navigate(memoryUrl(stored.memory.memory_id));
  };
  const submit = (event: FormEvent) => {
    event.preventDefault();
    if (memory) correct.mutate({ memory_id: memory.memory_id, text, kind }, { onSuccess });
    else add.mutate({ text, kind, workspace_id, local_only }, { onSuccess });
  };
  return (
    <Dialog title={memory ? "Correct the memory" : "Add a memory"} onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <Field label="Text" hint="One statement that stands by itself. No passwords or keys.">
          <TextArea data-autofocus required rows={4} value={text} onChange={({ target }) => setText(target.value)} />
        </Field>
        <div className="row wrap">
          <Choices label="Kind" value={kind} options={KINDS} onChange={setKind} />
          <span className="muted">{kind === "fact" ? "Recalled where it is relevant" : "Given to every chat"}</span>
        </div>
        {!memory && (
          <>
            <Field label="Holds in">
              <Place none="Every workspace" value={workspace_id} onChange={setWorkspace} />
            </Field>
            <Checkbox checked={local_only} onChange={({ target }) => setLocalOnly(target.checked)}>
              Only for local-only chats
            </Checkbox>
          </>
        )}
        <FormEnd
          verb="Save"
          error={add.error ?? correct.error}
          busy={add.isPending || correct.isPending}
          onClose={onClose}
        />
      </form>
    </Dialog>
  );
}
