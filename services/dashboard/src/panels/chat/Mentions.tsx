// Completes `@path` from the workspace's files. The focus stays in the message, as in a combobox.
import { FileText } from "lucide-react";
import { type KeyboardEvent, useId, useState } from "react";
import { useRead } from "../../api/queries";
import { plural, visible } from "../../ui/format";
import { Problem } from "../../ui/States";
import style from "./Composer.module.css";

const SHOWN = 8;
// As the runtime reads a mention: not after a letter, and in quotes where it has spaces.
const MENTION = /(?<![^\s([`'"])@(?:"([^"\n]{0,200})|([^\s"]{0,200}))$/;

export function useMentions(
  workspaceId: string,
  text: string,
  caret: number,
  replace: (from: number, by: string) => void,
) {
  const id = useId();
  const found = MENTION.exec(text.slice(Math.max(0, caret - 300), caret));
  const start = caret - (found?.[0].length ?? 0);
  const query = found?.[1] ?? found?.[2] ?? "";
  const [dismissed, setDismissed] = useState(-1);
  const [moved, setMoved] = useState({ query, place: 0 });
  if (!found && dismissed >= 0) setDismissed(-1);
  const open = Boolean(found && workspaceId && dismissed !== start);
  const files = useRead("FindFiles", { workspace_id: workspaceId, query, limit: SHOWN }, { enabled: open, keep: true });
  const paths = (open && files.data?.paths) || [];
  const place = moved.query === query ? Math.min(moved.place, Math.max(paths.length - 1, 0)) : 0;
  const pick = (path: string) => replace(start, /\s/.test(path) ? `@"${path}" ` : `@${path} `);

  /** Says whether it took the key. */
  function press({ key, shiftKey }: KeyboardEvent): boolean {
    const path = paths[place];
    if (!open || shiftKey) return false;
    if (key === "Escape") setDismissed(start);
    else if (path && (key === "ArrowDown" || key === "ArrowUp")) {
      setMoved({ query, place: (place + (key === "ArrowDown" ? 1 : paths.length - 1)) % paths.length });
    } else if (path && (key === "Enter" || key === "Tab")) {
      // Those on show may be the answer to fewer letters.
      if (!files.isPlaceholderData) pick(path);
    } else return false;
    return true;
  }

  const none = open && files.data && !paths.length ? "No file matches." : "";
  const list = (
    <>
      <span className="unseen" role="status">
        {paths.length ? `${plural(paths.length, "file")}. Choose with the arrow keys and Enter.` : none}
      </span>
      {open && (files.data || files.error) && (
        <div className={style.mentions}>
          {paths.length > 0 && (
            <div role="listbox" id={id} aria-label="Files">
              {paths.map((path, at) => (
                // biome-ignore lint/a11y/useFocusableInteractive: the message has the focus and takes the keys
                <div
                  key={path}
                  id={`${id}-${at}`}
                  role="option"
                  aria-selected={at === place}
                  className={style.option}
                  onMouseDown={(event) => {
                    event.preventDefault();
                    pick(path);
                  }}
                >
                  <FileText />
                  <span className="clip">{visible(path)}</span>
                </div>
              ))}
            </div>
          )}
          {Boolean(none || files.data?.more) && <p className={style.hint}>{none || "There are more. Keep typing."}</p>}
          <Problem error={files.error} />
        </div>
      )}
    </>
  );
  const attributes = {
    "aria-autocomplete": "list",
    "aria-haspopup": "listbox",
    "aria-controls": paths.length ? id : undefined,
    "aria-activedescendant": paths.length ? `${id}-${place}` : undefined,
  } as const;
  return { list, attributes, press };
}
