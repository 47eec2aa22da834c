// Completes `@path` from the workspace's files, and `/name` from the commands. The focus stays in the message, as in a combobox.
import { FileText, SquareSlash } from "lucide-react";
import { type KeyboardEvent, useId, useState } from "react";
import { useRead } from "../../api/queries";
import { plural, visible } from "../../ui/format";
import { Problem } from "../../ui/States";
import style from "./Composer.module.css";

const SHOWN = 8;
// As the runtime reads a mention: not after a letter, and in quotes where it has spaces.
const MENTION = /(?<![^\s([`'"])@(?:"([^"\n]{0,200})|([^\s"]{0,200}))$/;
const COMMAND = /^\/([\w:.-]{0,200})$/;

export function useMentions(
  workspaceId: string,
  text: string,
  caret: number,
  replace: (from: number, by: string) => void,
) {
  const id = useId();
  const command = COMMAND.exec(text.slice(0, caret));
  const found = command ?? MENTION.exec(text.slice(Math.max(0, caret - 300), caret));
  const start = caret - (found?.[0].length ?? 0);
  const query = found?.[1] ?? found?.[2] ?? "";
  const [dismissed, setDismissed] = useState(-1);
  const [moved, setMoved] = useState({ query, place: 0 });
  if (!found && dismissed >= 0) setDismissed(-1);
  const open = Boolean(found && (command || workspaceId) && dismissed !== start);
  const files = useRead(
    "FindFiles",
    { workspace_id: workspaceId, query, limit: SHOWN },
    { enabled: open && !command, keep: true },
  );
  const listed = useRead("ListCommands", { workspace_id: workspaceId, limit: 500 }, { enabled: open && !!command });
  const fitting = (listed.data?.commands ?? [])
    .filter(({ name }) => name.toLowerCase().includes(query.toLowerCase()))
    .sort((a, b) => Number(b.name.startsWith(query)) - Number(a.name.startsWith(query)));
  const paths = (open && (command ? fitting.slice(0, SHOWN).map(({ name }) => name) : files.data?.paths)) || [];
  const more = command ? fitting.length > SHOWN : files.data?.more;
  const error = command ? listed.error : files.error;
  const place = moved.query === query ? Math.min(moved.place, Math.max(paths.length - 1, 0)) : 0;
  const pick = (path: string) => replace(start, command ? `/${path} ` : /\s/.test(path) ? `@"${path}" ` : `@${path} `);

  /** Says whether it took the key. */
  function press({ key, shiftKey }: KeyboardEvent): boolean {
    const path = paths[place];
    // A message may begin with a path, and a command that is written out needs no second Enter.
    if (!open || shiftKey || (command && (!path || (key === "Enter" && path === query)))) return false;
    if (key === "Escape") setDismissed(start);
    else if (path && (key === "ArrowDown" || key === "ArrowUp")) {
      setMoved({ query, place: (place + (key === "ArrowDown" ? 1 : paths.length - 1)) % paths.length });
    } else if (path && (key === "Enter" || key === "Tab")) {
      // Those on show may be the answer to fewer letters.
      if (command || !files.isPlaceholderData) pick(path);
    } else return false;
    return true;
  }

  const none = open && !command && files.data && !paths.length ? "No file matches." : "";
  const list = (
    <>
      <span className="unseen" role="status">
        {paths.length
          ? `${plural(paths.length, command ? "command" : "file")}. Choose with the arrow keys and Enter.`
          : none}
      </span>
      {open && Boolean(paths.length || none || error) && (
        <div className={style.mentions}>
          {paths.length > 0 && (
            <div role="listbox" id={id} aria-label={command ? "Commands" : "Files"}>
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
                  {command ? <SquareSlash /> : <FileText />}
                  <span className="clip">{visible(command ? `/${path} ${fitting[at]?.argument_hint}` : path)}</span>
                  {command && (
                    <span className="clip grow muted">
                      {visible(fitting[at]?.problem || fitting[at]?.description || "")}
                    </span>
                  )}
                </div>
              ))}
            </div>
          )}
          {Boolean(none || more) && <p className={style.hint}>{none || "There are more. Keep typing."}</p>}
          <Problem error={error} />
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
