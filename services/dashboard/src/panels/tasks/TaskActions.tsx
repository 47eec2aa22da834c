// What a person can do to a task: cancel it, queue it again, or give it to another agent.
import { CircleStop, Forward, Plus, RotateCw, X } from "lucide-react";
import { type FormEvent, useState } from "react";
import { call } from "../../api/client";
import { useChange, useMay, useRead } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Field, Input, Select, TextArea } from "../../ui/Form";
import style from "./Tasks.module.css";
import { isFinished, type Task } from "./task";

const CANCELLING = {
  title: "Cancel this task?",
  detail: "Its agent stops, and nothing of its work is merged. The tasks that depend on it wait until you retry it.",
  verb: "Cancel the task",
};

export function TaskActions({ task }: { task: Task }) {
  const [dialog, setDialog] = useState<"retry" | "handoff">();
  const close = () => setDialog(undefined);
  if (!useMay("member")) return null;
  return (
    <div className="row wrap">
      {["failed", "cancelled", "stuck"].includes(task.status) && (
        <Button icon={RotateCw} onClick={() => setDialog("retry")}>
          Retry
        </Button>
      )}
      {task.status === "running" && (
        <Button icon={Forward} onClick={() => setDialog("handoff")}>
          Hand off
        </Button>
      )}
      {!isFinished(task) && (
        <Action icon={CircleStop} ask={CANCELLING} run={() => call("CancelTask", { task_id: task.task_id })}>
          Cancel
        </Action>
      )}
      {dialog === "retry" && <Retry task={task} onClose={close} />}
      {dialog === "handoff" && <HandOff task={task} onClose={close} />}
    </div>
  );
}

type Props = { task: Task; onClose: () => void };

function Retry({ task: { task_id }, onClose }: Props) {
  const retry = useChange("RetryTask");
  function send(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    retry.mutate({ task_id, note: String(new FormData(event.currentTarget).get("note")) }, { onSuccess: onClose });
  }
  return (
    <Dialog title="Retry the task" onClose={onClose}>
      <form className="stack" onSubmit={send}>
        <Field label="A note for its agent" hint="Optional. It goes on from the work done so far.">
          <TextArea name="note" rows={3} data-autofocus />
        </Field>
        <FormEnd verb="Queue it again" error={retry.error} busy={retry.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}

function HandOff({ task: { task_id, workspace_id }, onClose }: Props) {
  const handOff = useChange("HandOffTask");
  const agents = useRead("ListAgents", { workspace_id, limit: 500 }).data?.agents ?? [];
  const [pieces, setPieces] = useState([0]);
  function send(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const text = (name: string) => String(form.get(name) ?? "");
    const open_work = pieces.map((n) => ({ work: text(`work ${n}`), verification: text(`verification ${n}`) }));
    handOff.mutate({ task_id, context: text("context"), agent: text("agent"), open_work }, { onSuccess: onClose });
  }
  return (
    <Dialog title="Hand the task to another agent" onClose={onClose}>
      <form className="stack" onSubmit={send}>
        <Field label="Context" hint="What was done, decided and ruled out. The clone and the claims go along.">
          <TextArea name="context" rows={3} required data-autofocus />
        </Field>
        {pieces.map((n) => (
          <div key={n} className={style.piece}>
            <Field label="Still to do">
              <Input name={`work ${n}`} required />
            </Field>
            <Field label="How to verify it">
              <Input name={`verification ${n}`} required />
            </Field>
            <Button icon={X} label="Remove this work" onClick={() => setPieces(pieces.filter((each) => each !== n))} />
          </div>
        ))}
        <div>
          <Button icon={Plus} onClick={() => setPieces([...pieces, (pieces.at(-1) ?? 0) + 1])}>
            Add open work
          </Button>
        </div>
        {agents.length > 0 && (
          <Field label="To">
            <Select name="agent">
              <option value="">Any that the task allows</option>
              {agents.map(({ name, source }) => (
                <option key={`${source} ${name}`}>{name}</option>
              ))}
            </Select>
          </Field>
        )}
        <FormEnd verb="Hand off" error={handOff.error} busy={handOff.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}
