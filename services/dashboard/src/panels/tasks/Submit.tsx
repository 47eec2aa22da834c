import { type FormEvent, useState } from "react";
import { useBarredModes, useChange, useRead } from "../../api/queries";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Checkbox, Field, Input, Select, TextArea } from "../../ui/Form";
import { visible, words } from "../../ui/format";
import { toast } from "../../ui/Toasts";
import { MODES } from "../chat/Controls";
import style from "./Tasks.module.css";
import { PRIORITIES, type Task, titleOf } from "./task";

export function Submit({ workspaceId, onClose }: { workspaceId: string; onClose: () => void }) {
  const submit = useChange("SubmitTask");
  const workspaces = useRead("ListWorkspaces", { limit: 500 }).data?.workspaces ?? [];
  const [chosen, choose] = useState(workspaceId);
  const workspace_id = chosen || (workspaces.length === 1 && workspaces[0]?.workspace_id) || "";
  const scope = [{ workspace_id, limit: 500 }, { enabled: !!workspace_id }] as const;
  const others = useRead("ListTasks", { ...scope[0], unfinished: true }, scope[1]).data?.tasks ?? [];
  const agents = useRead("ListAgents", ...scope).data?.agents ?? [];
  const models = useRead("ListModels", {}).data?.models ?? [];
  const barred: string[] = useBarredModes();
  // Sent again after a failure, the same form gives the same task.
  const [key, setKey] = useState(newKey);

  function send(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const text = (name: string) => String(form.get(name) ?? "").trim();
    const request = {
      workspace_id,
      prompt: text("prompt"),
      name: text("name"),
      check: text("check"),
      priority: text("priority") as Task["priority"],
      mode: text("mode") as Task["mode"],
      model: text("model"),
      agents: [text("agent")].filter(Boolean),
      after: form.getAll("after").map(String),
      files: text("files")
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean),
      budget_usd: text("budget") ? Number(text("budget")) : undefined,
      local_only: form.has("local_only"),
      idempotency_key: key,
    };
    submit.mutate(request, {
      onSuccess: (task) => {
        toast({ topic: task.task_id, text: `Queued: ${titleOf(task)}` });
        onClose();
      },
    });
  }

  return (
    <Dialog title="New task" onClose={onClose}>
      <form className="stack" onSubmit={send} onChange={() => setKey(newKey)}>
        <Field label="What to do">
          <TextArea name="prompt" rows={4} required data-autofocus />
        </Field>
        <Field label="Check command" hint="The task is complete only once this passes.">
          <Input name="check" placeholder="make test" />
        </Field>
        <div className={style.pair}>
          <Field label="Workspace">
            <Select required value={workspace_id} onChange={({ target }) => choose(target.value)}>
              <option value="">Choose one</option>
              {workspaces.map((each) => (
                <option key={each.workspace_id} value={each.workspace_id}>
                  {visible(each.name)}
                </option>
              ))}
            </Select>
          </Field>
          <Field label="Name">
            <Input name="name" placeholder="Optional" />
          </Field>
          <Field label="Mode">
            <Select name="mode">
              {Object.entries(MODES)
                .filter(([mode]) => !barred.includes(mode))
                .map(([mode, [label]]) => (
                  <option key={mode} value={mode}>
                    {label}
                  </option>
                ))}
            </Select>
          </Field>
          <Field label="Priority">
            <Select name="priority" defaultValue="normal">
              {PRIORITIES.map((priority) => (
                <option key={priority} value={priority}>
                  {words(priority)}
                </option>
              ))}
            </Select>
          </Field>
        </div>
        <details className={style.details}>
          <summary>Dependencies, files, agent, model and budget</summary>
          <div className="stack">
            {others.length > 0 && (
              <fieldset className={style.after}>
                <legend>Start only after</legend>
                {others.map((task) => (
                  <Checkbox key={task.task_id} name="after" value={task.task_id}>
                    {titleOf(task)}
                  </Checkbox>
                ))}
              </fieldset>
            )}
            <Field label="Files and folders that it will change" hint="One a line. Tasks that share any take turns.">
              <TextArea name="files" rows={2} spellCheck={false} />
            </Field>
            <div className={style.pair}>
              <Field label="Agent">
                <Select name="agent">
                  <option value="">A plain agent</option>
                  {agents.map(({ name, source }) => (
                    <option key={`${source} ${name}`}>{name}</option>
                  ))}
                </Select>
              </Field>
              <Field label="Model">
                <Select name="model">
                  <option value="">Terret chooses</option>
                  {models.map(({ name }) => (
                    <option key={name}>{name}</option>
                  ))}
                </Select>
              </Field>
              <Field label="Budget, in dollars">
                <Input name="budget" type="number" min={0} step="any" />
              </Field>
            </div>
            <Checkbox name="local_only">Use only local models, and no network</Checkbox>
          </div>
        </details>
        <FormEnd verb="Submit" error={submit.error} busy={submit.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
