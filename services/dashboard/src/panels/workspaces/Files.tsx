import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { FileText } from "lucide-react";
import { type KeyboardEvent, useMemo, useRef } from "react";
import { Link, useSearchParams } from "wouter";
import { call } from "../../api/client";
import { SearchBox } from "../../ui/Form";
import { count, visible } from "../../ui/format";
import { Empty, Loaded, Loading } from "../../ui/States";
import { FROM_DISK, useDisk } from "./disk";
import style from "./Files.module.css";
import { workspaceUrl } from "./links";
import { type GitState, gitState } from "./marks";
import { Split } from "./Split";
import { Tree, useFolder } from "./Tree";
import { Viewer } from "./Viewer";

export function Files({ workspaceId }: { workspaceId: string }) {
  const [search, setSearch] = useSearchParams();
  const [path, find] = [search.get("path") ?? "", search.get("find") ?? ""];
  const top = useFolder(workspaceId, "");
  const shown = path || top.data?.find(({ name, folder }) => !folder && /^readme(\.md)?$/i.test(name))?.name;
  // Where git fails, the Git tab says why.
  const changed = useDisk("GetGitStatus", { workspace_id: workspaceId }).data?.files;
  const marks = useMemo(() => {
    const found = new Map<string, GitState>();
    for (const file of changed ?? []) {
      const names = file.path.split("/");
      for (let depth = 1; depth < names.length; depth++) found.set(names.slice(0, depth).join("/"), "has changes");
      if (!found.has(file.path)) found.set(file.path, gitState(file));
    }
    return found;
  }, [changed]);

  const finder = useRef<HTMLDivElement>(null);
  const move = (event: KeyboardEvent) => {
    const stops = [...(finder.current?.querySelectorAll<HTMLElement>("input, a, [role=tree]") ?? [])];
    const at = stops.indexOf(event.target as HTMLElement);
    // Not a file that was found for fewer letters.
    if (event.key === "Enter" && at === 0 && stops[1]?.closest("[aria-busy=false]")) stops[1].click();
    if (event.defaultPrevented || (event.key !== "ArrowDown" && event.key !== "ArrowUp")) return;
    event.preventDefault();
    stops[at + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
  };
  const list = (
    // biome-ignore lint/a11y/noStaticElementInteractions: it only moves the focus between the controls in it
    <div ref={finder} className={style.finder} onKeyDown={move}>
      <div className={style.search}>
        <SearchBox
          label="Find a file"
          maxLength={300}
          value={find}
          onChange={({ target: { value } }) =>
            setSearch({ ...(path && { path }), ...(value && { find: value }) }, { replace: true })
          }
        />
      </div>
      {find.trim() ? (
        <Found workspaceId={workspaceId} find={find} chosen={path} />
      ) : (
        <Loaded query={top} empty={<Empty title="This folder is empty" />}>
          {() => <Tree workspaceId={workspaceId} chosen={path} marks={marks} />}
        </Loaded>
      )}
    </div>
  );
  return (
    <Split open={path !== ""} list={list}>
      {shown ? (
        <Viewer key={shown} workspaceId={workspaceId} path={shown} mark={marks.get(shown)} />
      ) : top.isPending ? (
        <Loading />
      ) : (
        <Empty icon={FileText} title="No file is open">
          Choose one in the tree, or type a few letters of its name.
        </Empty>
      )}
    </Split>
  );
}

function Found({ workspaceId, find, chosen }: { workspaceId: string; find: string; chosen: string }) {
  const query = useQuery({
    ...FROM_DISK,
    queryKey: ["disk", workspaceId, "FindFiles", find],
    queryFn: ({ signal }) => call("FindFiles", { workspace_id: workspaceId, query: find }, signal),
    placeholderData: keepPreviousData,
  });
  return (
    <Loaded query={query}>
      {({ paths, more, note }) => (
        <div className={style.rows}>
          <ul aria-label="Files found" aria-busy={query.isPlaceholderData}>
            {paths.map((path) => (
              <li key={path}>
                <Link
                  className={style.row}
                  href={workspaceUrl(workspaceId, "files", { path, find })}
                  aria-current={path === chosen || undefined}
                  title={path}
                >
                  <span className={`clip ${style.found}`}>{visible(path.slice(path.lastIndexOf("/") + 1))}</span>
                  <span className="clip grow muted">{visible(path.slice(0, path.lastIndexOf("/") + 1))}</span>
                </Link>
              </li>
            ))}
          </ul>
          <p className={style.remark} aria-live="polite">
            {!paths.length && "No file matches. Ignored and secret files are not searched. "}
            {more > 0 && `${count(more)} more match. Type more to narrow it. `}
            {note}
          </p>
        </div>
      )}
    </Loaded>
  );
}
