// The button behind undo, redo and restore, with what each has to say about the files that it leaves alone.
import { useMutation } from "@tanstack/react-query";
import type { ComponentProps, ReactNode } from "react";
import type { Of } from "../../api/client";
import { queries, refresh, useMay } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Buttons, Dialog } from "../../ui/Dialog";
import { plural, visible } from "../../ui/format";
import { Problem } from "../../ui/States";
import style from "./Changes.module.css";

const LISTED = 100;

type Run = (skipConflicts: boolean) => Promise<Of<"Restoration">>;

export function Restorer({ run, ...rest }: ComponentProps<typeof Button> & { run: Run }) {
  const attempt = useMutation({
    mutationFn: async (given: { run: Run; skip: boolean }) => {
      const done = await given.run(given.skip);
      // The button stays busy until it knows what to offer next.
      await queries.invalidateQueries({ queryKey: ["ListOperations"] });
      return done;
    },
    onSuccess: ({ applied }) => {
      // A conflict shows that a file is no longer as the page has it.
      if (!applied) void queries.invalidateQueries({ queryKey: ["disk"] });
      void refresh();
    },
  });
  if (!useMay("member")) return null;
  const done = attempt.data;
  const needsWords = done && (!done.applied || done.conflicts.length + done.left_out.length > 0);
  return (
    <>
      <Button {...rest} busy={attempt.isPending} onClick={() => attempt.mutate({ run, skip: false })} />
      <Problem error={attempt.error} />
      <span className="unseen" aria-live="polite">
        {done && !needsWords && `${done.summary}: ${plural(done.files.length, "file")} changed.`}
      </span>
      {needsWords && <Outcome done={done} onClose={attempt.reset} onSkip={() => attempt.mutate({ run, skip: true })} />}
    </>
  );
}

function Outcome({ done, onClose, onSkip }: { done: Of<"Restoration">; onClose: () => void; onSkip: () => void }) {
  const { applied, summary, files, conflicts, left_out } = done;
  const these = conflicts.length === 1 ? "this file" : `these ${plural(conflicts.length, "file")}`;
  return (
    <Dialog title={applied ? `${plural(files.length, "file")} changed` : "Nothing was changed"} onClose={onClose}>
      <p className="muted">{summary}</p>
      {conflicts.length > 0 && (
        <Listed title={applied ? `Terret left ${these} alone:` : `Terret would not overwrite ${these}:`}>
          {conflicts.map(({ path, reason }) => (
            <li key={path}>
              <code>{visible(path)}</code> <span className="muted">{reason}</span>
            </li>
          ))}
        </Listed>
      )}
      {applied && <LeftOut items={left_out} />}
      <Buttons>
        <Button data-autofocus onClick={onClose}>
          {applied ? "Done" : "Cancel"}
        </Button>
        {!applied && (
          <Button look="primary" onClick={onSkip}>
            Skip {conflicts.length === 1 ? "it" : "them"} and do the rest
          </Button>
        )}
      </Buttons>
    </Dialog>
  );
}

export function LeftOut({ items }: { items: string[] }) {
  if (!items.length) return null;
  return (
    <Listed title="These changed too, and undo does not cover them:">
      {items.map((item) => (
        <li key={item}>{visible(item)}</li>
      ))}
    </Listed>
  );
}

function Listed({ title, children }: { title: string; children: ReactNode[] }) {
  return (
    <div className={style.listed}>
      <strong>{title}</strong>
      <ul>
        {children.slice(0, LISTED)}
        {children.length > LISTED && <li>and {(children.length - LISTED).toLocaleString()} more</li>}
      </ul>
    </div>
  );
}
