import { type FormEvent, useState } from "react";
import { call, type Of } from "../../api/client";
import { useChange } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Buttons } from "../../ui/Dialog";
import { Checkbox, Field, Input } from "../../ui/Form";
import { Problem } from "../../ui/States";
import style from "./Check.module.css";
import { useDisk } from "./disk";

interface Props {
  workspaceId: string;
  stored?: Of<"CheckCommand">;
  sandboxed: boolean;
  onDone?: () => void;
}

export function CheckForm({ workspaceId, stored, sandboxed, onDone }: Props) {
  const suggested = useDisk("SuggestCheckCommands", { workspace_id: workspaceId });
  const suggestions = suggested.data?.suggestions ?? [];
  const [typed, setTyped] = useState(stored?.command);
  const [seconds, setSeconds] = useState(`${stored?.timeout_seconds ?? 600}`);
  const [afterRuns, setAfterRuns] = useState(sandboxed && !!stored?.after_runs);
  const command = typed ?? suggestions[0]?.command ?? "";
  const save = useChange("SetCheckCommand");
  const submit = (event: FormEvent) => {
    event.preventDefault();
    const request = { workspace_id: workspaceId, command, timeout_seconds: Number(seconds), after_runs: afterRuns };
    save.mutate(request, { onSuccess: () => onDone?.() });
  };
  return (
    <form className="stack" onSubmit={submit}>
      <Field label="Command" hint="It runs in the workspace’s folder, with your toolchain. Exit code 0 is a pass.">
        <Input
          data-autofocus
          required
          className={style.typed}
          autoCapitalize="none"
          value={command}
          onChange={(event) => setTyped(event.target.value)}
        />
      </Field>
      {suggestions.length > 0 && (
        <div className="row wrap">
          <span className="muted">Suggested</span>
          {suggestions.map((each) => (
            <Button
              key={each.command}
              title={`From ${each.source}`}
              aria-pressed={each.command === command}
              onClick={() => setTyped(each.command)}
            >
              <code>{each.command}</code>
            </Button>
          ))}
        </div>
      )}
      <Problem error={suggested.error && `No command could be suggested. ${suggested.error.message}`} />
      <Field label="Time limit, in seconds">
        <Input
          type="number"
          required
          min={1}
          max={3600}
          className={style.seconds}
          value={seconds}
          onChange={(event) => setSeconds(event.target.value)}
        />
      </Field>
      <Checkbox checked={afterRuns} disabled={!sandboxed} onChange={(event) => setAfterRuns(event.target.checked)}>
        Also run it after each run that changes files{!sandboxed && " (needs the sandbox)"}
      </Checkbox>
      <Problem error={save.error} />
      <Buttons>
        {stored && <Action run={() => call("SetCheckCommand", { workspace_id: workspaceId })}>Remove</Action>}
        <Button type="submit" look="primary" busy={save.isPending}>
          Save
        </Button>
      </Buttons>
    </form>
  );
}
