// Takes in a repository's news, and gives the work back.
import { ArrowDownToLine, ArrowUpFromLine, FileDown } from "lucide-react";
import { type FormEvent, useState } from "react";
import { call, type Of } from "../../api/client";
import { useChange, useMay, useRead } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { download, fromBase64 } from "../../ui/download";
import { Checkbox, Field, Input, TextArea } from "../../ui/Form";
import { visible } from "../../ui/format";
import Task from "./Task";

export function Remote({ workspaceId: workspace_id }: { workspaceId: string }) {
  const workspace = useRead("GetWorkspace", { workspace_id }).data;
  const [pushing, setPushing] = useState(false);
  const [leftOut, setLeftOut] = useState<string[]>([]);
  const member = useMay("member");
  if (workspace?.shared_by && workspace.url) {
    return (
      <p className="muted">
        To work on this, make a workspace of your own from <code>{visible(workspace.url)}</code>.
      </p>
    );
  }
  if (!member || !workspace) return null;
  const savePatch = async () => {
    const { patch, left_out } = await call("GetWorkspacePatch", { workspace_id });
    setLeftOut(left_out);
    if (!patch) throw new Error("Nothing differs, so there is no patch.");
    download(`${workspace.name}.patch`, [fromBase64(patch)]);
  };
  return (
    <div className="stack">
      <div className="row wrap">
        {workspace.url && (
          <>
            <Button icon={ArrowUpFromLine} onClick={() => setPushing(true)}>
              Push a branch
            </Button>
            <Action icon={ArrowDownToLine} run={() => call("UpdateWorkspace", { workspace_id })}>
              Update
            </Action>
          </>
        )}
        <Action icon={FileDown} run={savePatch}>
          Download patch
        </Action>
      </div>
      {leftOut.length > 0 && <p className="muted">The patch leaves out masked files: {visible(leftOut.join(", "))}</p>}
      {workspace.url && <Task workspaceId={workspace_id} />}
      {pushing && <Push workspace={workspace} onClose={() => setPushing(false)} />}
    </div>
  );
}

function Push({ workspace, onClose }: { workspace: Of<"WorkspaceSummary">; onClose: () => void }) {
  const [branch, setBranch] = useState(workspace.branch === workspace.follows ? "" : workspace.branch);
  const [message, setMessage] = useState("");
  const [existing, setExisting] = useState(false);
  const push = useChange("PushWorkspace");
  const submit = (event: FormEvent) => {
    event.preventDefault();
    push.mutate({ workspace_id: workspace.workspace_id, branch, message, existing }, { onSuccess: onClose });
  };
  return (
    <Dialog title="Push a branch" onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <Field label="Branch" hint={`In ${workspace.url}`}>
          <Input
            data-autofocus
            required
            autoCapitalize="none"
            placeholder="fix-checkout"
            value={branch}
            onChange={(event) => setBranch(event.target.value)}
          />
        </Field>
        <Field label="Commit message" hint="All changes are committed, but for those to secret files.">
          <TextArea rows={3} value={message} onChange={(event) => setMessage(event.target.value)} />
        </Field>
        <Checkbox checked={existing} onChange={(event) => setExisting(event.target.checked)}>
          Allow a branch that this workspace did not make, such as {visible(workspace.follows)}
        </Checkbox>
        <FormEnd verb="Commit and push" error={push.error} busy={push.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}
