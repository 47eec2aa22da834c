import { type FormEvent, useState } from "react";
import { useLocation } from "wouter";
import type { Of } from "../../api/client";
import { useBarredModes, useChange, useRead } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Buttons, Dialog } from "../../ui/Dialog";
import { Field, Select } from "../../ui/Form";
import { words } from "../../ui/format";
import { Problem } from "../../ui/States";

type Mode = Of<"Run">["mode"];

const MODES: Partial<Record<Mode, string>> = {
  ask: "Asks before it changes anything.",
  "accept-edits": "Edits files without asking.",
  "accept-all": "Edits files and runs commands without asking.",
  plan: "Only reads, and answers with a plan.",
};

export function RunAgain({ run, onClose }: { run: Of<"Run">; onClose: () => void }) {
  const [, navigate] = useLocation();
  const [model, setModel] = useState("");
  const [wanted, setMode] = useState(run.mode);
  const barred = useBarredModes();
  const offered = (Object.keys(MODES) as Mode[]).filter((each) => !barred.includes(each));
  const mode = barred.includes(wanted) ? (offered.findLast((each) => each !== "plan") ?? "plan") : wanted;
  // Sending it once more after a lost answer then starts no second run.
  const [key] = useState(() => crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const models = useRead("ListModels", { local_only: run.local_only, cached: true });
  const again = useChange("RunAgain");
  const start = (event: FormEvent) => {
    event.preventDefault();
    again.mutate(
      { run_id: run.run_id, model, mode, idempotency_key: key },
      { onSuccess: ({ run_id }) => navigate(`/runs/${run_id}`) },
    );
  };
  return (
    <Dialog title="Run again" onClose={onClose}>
      <form className="stack" onSubmit={start}>
        <p className="muted">
          The same message, input, images and skills go to a new session, which has none of this one’s history. It works
          on the files as they are now. {run.local_only && "It stays local-only."}
        </p>
        <Field label="Model" hint={run.model && `This run used ${run.model}.`}>
          <Select data-autofocus value={model} onChange={({ target }) => setModel(target.value)}>
            <option value="">As this run asked</option>
            <option value="auto">Let the router choose</option>
            {models.data?.models.map(({ name }) => (
              <option key={name}>{name}</option>
            ))}
          </Select>
        </Field>
        <Problem error={models.error} />
        <Field label="Mode" hint={MODES[mode]}>
          <Select value={mode} onChange={({ target }) => setMode(target.value as Mode)}>
            {offered.map((name) => (
              <option key={name} value={name}>
                {words(name)}
              </option>
            ))}
          </Select>
        </Field>
        <Problem error={again.error} />
        <Buttons>
          <Button onClick={onClose}>Not now</Button>
          <Button type="submit" look="primary" busy={again.isPending}>
            Start
          </Button>
        </Buttons>
      </form>
    </Dialog>
  );
}
