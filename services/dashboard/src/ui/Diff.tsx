import clsx from "clsx";
import { ChevronRight } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { Button } from "./Button";
import { Source } from "./Code";
import style from "./Diff.module.css";
import { plural, visible } from "./format";
import { type Line, readPatch } from "./patch";

// More is drawn only on request, which keeps a huge diff quick.
const FIRST_LINES = 400;
const OPEN_FILES = 20;
const SIGNS = { added: "+", removed: "-", same: " ", note: "" };

interface Props {
  diff: string;
  /** Gives the controls for a file's header. */
  actions?: (path: string) => ReactNode;
  /** Every line is drawn at once, for a diff that is to be approved. */
  whole?: boolean;
}

/** A unified diff of one file or many. */
export function Diff({ diff, actions, whole }: Props) {
  const files = useMemo(() => readPatch(diff), [diff]);
  return (
    <div className="stack">
      {files.map((file, place) => (
        <FileBox
          key={`${place} ${file.path}`}
          path={file.path}
          marks={<Changes {...file} />}
          startOpen={whole || place < OPEN_FILES}
          actions={actions?.(file.path)}
        >
          <Lines path={file.path} lines={file.lines} whole={whole} />
        </FileBox>
      ))}
    </div>
  );
}

export function Changes({ added, removed }: { added: number; removed: number }) {
  return (
    <span className={style.changes}>
      <span>+{added}</span> <span>−{removed}</span>
    </span>
  );
}

interface FileProps {
  path: string;
  /** Stand after the path. */
  marks?: ReactNode;
  actions?: ReactNode;
  startOpen: boolean;
  /** Rendered only while it is open. */
  children: ReactNode;
}

/** One file's header, which folds what is under it. */
export function FileBox({ path, marks, actions, startOpen, children }: FileProps) {
  const [open, setOpen] = useState(startOpen);
  return (
    <div className={style.file}>
      <div className={style.header}>
        <button type="button" className="row grow" aria-expanded={open} onClick={() => setOpen(!open)}>
          <ChevronRight />
          <span className={style.title}>
            <code>{visible(path) || "Changes"}</code> {marks}
          </span>
        </button>
        {actions}
      </div>
      {open && <div className={style.body}>{children}</div>}
    </div>
  );
}

/** What goes in a `FileBox`: a file's diff, and a note on what that does not show. */
export function FileDiff({ path, diff, note }: { path: string; diff: string; note: string }) {
  const lines = useMemo(() => readPatch(diff).flatMap((file) => file.lines), [diff]);
  return (
    <>
      {(note || !diff) && <p className={style.remark}>{note ? `${capital(note)}.` : "No lines to show."}</p>}
      <Lines path={path} lines={lines} />
    </>
  );
}

const capital = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

function Lines({ path, lines, whole }: { path: string; lines: Line[]; whole?: boolean }) {
  const [shown, setShown] = useState(whole ? Number.POSITIVE_INFINITY : FIRST_LINES);
  const language = languageOf(path);
  const left = lines.length - shown;
  return (
    <>
      <div className={style.lines}>
        {lines.slice(0, shown).map(({ kind, text, before, after }, place) => (
          <div key={place} className={clsx(style.line, style[kind])}>
            <span aria-hidden>{before}</span>
            <span aria-hidden>{after}</span>
            <span>{SIGNS[kind]}</span>
            <code>
              <Source text={text} language={kind === "note" || place >= FIRST_LINES ? undefined : language} />
            </code>
          </div>
        ))}
      </div>
      {left > 0 && (
        <Button look="quiet" onClick={() => setShown(shown * 5)}>
          Show more ({plural(left, "line")} left)
        </Button>
      )}
    </>
  );
}

/** A file's extension, or its whole name, as for a Makefile. */
export function languageOf(path: string): string {
  return (path.split(/[./]/).at(-1) ?? "").toLowerCase();
}
