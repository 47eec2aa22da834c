import clsx from "clsx";
import { ChevronRight } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { Button } from "./Button";
import { Source } from "./Code";
import style from "./Diff.module.css";
import { plural, visible } from "./format";
import { type FilePatch, readPatch } from "./patch";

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
        <File
          key={`${place} ${file.path}`}
          file={file}
          startOpen={whole || place < OPEN_FILES}
          firstLines={whole ? file.lines.length : FIRST_LINES}
          actions={actions?.(file.path)}
        />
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
  file: FilePatch;
  startOpen: boolean;
  firstLines: number;
  actions: ReactNode;
}

function File({ file, startOpen, firstLines, actions }: FileProps) {
  const [open, setOpen] = useState(startOpen);
  const [shown, setShown] = useState(firstLines);
  const language = file.path.split(".").at(-1);
  const left = file.lines.length - shown;
  return (
    <div className={style.file}>
      <div className={style.header}>
        <button type="button" className="row grow" aria-expanded={open} onClick={() => setOpen(!open)}>
          <ChevronRight />
          <code>{visible(file.path) || "Changes"}</code>
          <Changes {...file} />
        </button>
        {actions}
      </div>
      {open && (
        <div className={style.lines}>
          {file.lines.slice(0, shown).map(({ kind, text, before, after }, place) => (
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
      )}
      {open && left > 0 && (
        <Button look="quiet" onClick={() => setShown(shown * 5)}>
          Show more ({plural(left, "line")} left)
        </Button>
      )}
    </div>
  );
}
