import { type FormEvent, useState } from "react";
import type { Of } from "../../api/client";
import { useChange } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Buttons, Dialog } from "../../ui/Dialog";
import { Field, Input } from "../../ui/Form";
import { Problem } from "../../ui/States";

interface Props {
  onAdded: (workspace: Of<"Workspace">) => void;
  onClose: () => void;
}

/** For admins. Open for as long as it is rendered. */
export function AddWorkspace({ onAdded, onClose }: Props) {
  const [path, setPath] = useState("");
  const register = useChange("RegisterWorkspace");
  const submit = (event: FormEvent) => {
    event.preventDefault();
    // The chat's own form may be around it.
    event.stopPropagation();
    register.mutate({ path: path.trim() }, { onSuccess: (workspace) => onAdded(workspace) });
  };
  return (
    <Dialog title="Add a workspace" onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <Field label="Folder" hint="Its full path, on the machine that runs Terret. Runs can reach only this folder.">
          <Input
            data-autofocus
            required
            placeholder="/home/you/project"
            autoCapitalize="none"
            value={path}
            onChange={(event) => setPath(event.target.value)}
          />
        </Field>
        <Problem error={register.error} />
        <Buttons>
          <Button onClick={onClose}>Cancel</Button>
          <Button type="submit" look="primary" busy={register.isPending}>
            Add workspace
          </Button>
        </Buttons>
      </form>
    </Dialog>
  );
}
