// What can be done with a whole chat.
import { useMutation } from "@tanstack/react-query";
import { Download, Ellipsis, FileDiff, GitFork, ListTree, Pencil, Shrink, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useLocation } from "wouter";
import { call, type Of } from "../../api/client";
import { refresh, useMay } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Choices, Field, Input } from "../../ui/Form";
import { plural } from "../../ui/format";
import { Menu, MenuItem, MenuLine } from "../../ui/Menu";
import { forgetDraft } from "./draft";
import { exportSession } from "./export";
import { useShowBeside } from "./parts";

type Task = "Rename" | "Fork" | "Compact" | "Export" | "Delete";

const FORMATS = [
  ["md", "Markdown"],
  ["jsonl", "JSON Lines"],
] as const;

export function SessionMenu({ session }: { session: Of<"Session"> }) {
  const [task, setTask] = useState<Task>();
  const may = useMay("member");
  const show = useShowBeside();
  const item = (name: Task, icon: typeof Pencil) => (
    // The menu gives the focus back to its button first, so that the dialog returns it there.
    <MenuItem icon={icon} onSelect={() => setTimeout(() => setTimeout(() => setTask(name)))}>
      {name}
    </MenuItem>
  );
  return (
    <>
      <Menu align="end" button={<Button icon={Ellipsis} label="This chat" />}>
        {may && item("Rename", Pencil)}
        {may && item("Fork", GitFork)}
        {may && item("Compact", Shrink)}
        {item("Export", Download)}
        <MenuLine />
        <MenuItem icon={ListTree} onSelect={() => show(`/runs?session=${session.session_id}`)}>
          Show its runs
        </MenuItem>
        {!session.shared_by && session.workspace_id && (
          <MenuItem icon={FileDiff} onSelect={() => show(`/workspaces/${session.workspace_id}/changes`)}>
            Show the changes
          </MenuItem>
        )}
        {may && <MenuLine />}
        {may && item("Delete", Trash2)}
      </Menu>
      {task && <TaskDialog task={task} session={session} close={() => setTask(undefined)} />}
    </>
  );
}

function TaskDialog({ task, session, close }: { task: Task; session: Of<"Session">; close: () => void }) {
  const { session_id, title } = session;
  const [, go] = useLocation();
  const [text, setText] = useState(task === "Rename" ? title : "");
  const [format, setFormat] = useState<"md" | "jsonl">("md");
  const field = (label: string, hint?: string) => (
    <Field label={label} hint={hint}>
      <Input
        data-autofocus
        value={text}
        onFocus={({ target }) => target.select()}
        onChange={({ target }) => setText(target.value)}
      />
    </Field>
  );
  const tasks: Record<Task, [ReactNode, () => Promise<unknown>]> = {
    Rename: [field("Title"), () => call("RenameSession", { session_id, title: text })],
    Fork: [
      field("Title (optional)", "The fork has a copy of the history. The two chats share the workspace's files."),
      async () => go(`/chat/${(await call("ForkSession", { session_id, title: text })).session_id}`),
    ],
    Compact: [
      field("What to keep (optional)", "The model gets a summary in place of the history. You still see all of it."),
      () => call("CompactSession", { session_id, focus: text }),
    ],
    Export: [
      <Choices key="format" label="Format" value={format} options={FORMATS} onChange={setFormat} />,
      () => exportSession(session, format),
    ],
    Delete: [
      <p key="warning" className="muted">
        “{title}” goes for good, with its {plural(session.runs, "run")}, its approvals and rules, and the means to undo
        its changes. Its background commands are stopped. The workspace's files stay as they are.
      </p>,
      async () => {
        await call("DeleteSession", { session_id });
        forgetDraft(session_id);
        go("/chat", { replace: true });
      },
    ],
  };
  const [content, run] = tasks[task];
  const action = useMutation({ mutationFn: run, onSuccess: () => [close(), void refresh()] });
  return (
    <Dialog title={`${task} this chat`} onClose={close}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          if (!action.isPending) action.mutate();
        }}
      >
        {content}
        <FormEnd verb={task} danger={task === "Delete"} error={action.error} busy={action.isPending} onClose={close} />
      </form>
    </Dialog>
  );
}
