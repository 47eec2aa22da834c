import { type FormEvent, useState } from "react";
import { useLocation } from "wouter";
import { useChange } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Buttons, Dialog, FormEnd } from "../../ui/Dialog";
import { Checkbox, Choices, Field, Input } from "../../ui/Form";
import { count, plural, visible } from "../../ui/format";
import { Badge, Ticks } from "../../ui/Marks";
import { Problem } from "../../ui/States";
import { type Outcome, uploadFiles, useUpload } from "./adding";
import style from "./Research.module.css";

const WAYS = [
  ["files", "Files"],
  ["folder", "A folder"],
  ["link", "DOI or URL"],
] as const;
const CHANGES = [
  ["added", "added"],
  ["updated", "replaced"],
  ["unchanged", "unchanged"],
  ["duplicate", "merged with a duplicate"],
  ["failed", "failed"],
  ["skipped", "skipped"],
];
const LISTED = 100;

export function AddDocuments({ onClose }: { onClose: () => void }) {
  const { upload } = useUpload();
  function close() {
    if (!upload?.busy) useUpload.setState({ upload: undefined });
    onClose();
  }
  return (
    <Dialog title="Add to the library" onClose={close}>
      {upload ? <Progress onClose={close} /> : <Choose onClose={close} />}
    </Dialog>
  );
}

function Choose({ onClose }: { onClose: () => void }) {
  const [, go] = useLocation();
  const [way, setWay] = useState<(typeof WAYS)[number][0]>("files");
  const add = useChange("AddSource");
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const local_only = form.has("local_only");
    if (way !== "link") {
      const files = event.currentTarget.querySelector<HTMLInputElement>("[type=file]")?.files;
      return void uploadFiles([...(files ?? [])], local_only);
    }
    if (add.isPending) return;
    add.mutate(
      { source: `${form.get("source")}`.trim(), local_only },
      { onSuccess: ({ document_id }) => go(`/research/documents/${document_id}`) },
    );
  }
  return (
    <form className="stack" onSubmit={submit}>
      <Choices label="From" value={way} options={WAYS} onChange={setWay} />
      {way === "link" ? (
        <Field label="DOI, arXiv id or URL" hint="Terret asks the indexes for a paper, or fetches the page.">
          <Input name="source" required placeholder="10.1038/nature14539" />
        </Field>
      ) : (
        <Field
          key={way}
          label={way === "folder" ? "Folder" : "Files to add"}
          hint="Markdown, text, HTML and PDF. Files that usually hold secrets are not sent."
        >
          <input
            type="file"
            multiple
            required
            className={style.chooser}
            ref={(input) => void input?.toggleAttribute("webkitdirectory", way === "folder")}
          />
        </Field>
      )}
      <Checkbox name="local_only">Only for local-only chats</Checkbox>
      <FormEnd verb="Add" error={way === "link" ? add.error : undefined} busy={add.isPending} onClose={onClose} />
    </form>
  );
}

function Progress({ onClose }: { onClose: () => void }) {
  const { upload } = useUpload();
  if (!upload) return null;
  const { total, outcomes, skipped, busy, error } = upload;
  const all = [...outcomes, ...skipped];
  const tally = CHANGES.map(([change, word]) => [all.filter((it) => it.change === change).length, word] as const)
    .filter(([number]) => number)
    .map(([number, word]) => `${count(number)} ${word}`);
  return (
    <div className="stack">
      {busy && (
        <progress className={style.progress} aria-label="Files read" max={total} value={outcomes.length || undefined} />
      )}
      <p role="status">
        {busy ? `${count(outcomes.length)} of ${plural(total, "file")} read` : tally.join(", ") || "Nothing was added."}
      </p>
      <Problem
        error={error && `${error.message} ${plural(total - outcomes.length, "file")} may not have been added.`}
      />
      <Reasons outcomes={all.filter(({ reason }) => reason)} />
      <Buttons>
        <Button look={busy ? "plain" : "primary"} autoFocus onClick={onClose}>
          {busy ? "Hide" : "Done"}
        </Button>
      </Buttons>
    </div>
  );
}

export function Reasons({ outcomes }: { outcomes: Outcome[] }) {
  const [shown, setShown] = useState(LISTED);
  if (!outcomes.length) return null;
  return (
    <>
      <ul className={style.outcomes} aria-label="Files with a remark" tabIndex={0}>
        {outcomes.slice(0, shown).map(({ path, change, reason }, place) => (
          <li key={place}>
            <code>{visible(path)}</code> {change === "failed" && <Badge tone="bad">Failed</Badge>}{" "}
            <span className="muted">
              <Ticks text={reason} />
            </span>
          </li>
        ))}
      </ul>
      {outcomes.length > shown && (
        <Button look="quiet" onClick={() => setShown(shown * 5)}>
          Show more ({count(outcomes.length - shown)} left)
        </Button>
      )}
    </>
  );
}
