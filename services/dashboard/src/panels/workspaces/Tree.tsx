// The tree keeps the focus itself and points at a row, so rows can come and go under the keyboard.
import { useInfiniteQuery } from "@tanstack/react-query";
import clsx from "clsx";
import { ChevronRight, File, FileLock2, FileSymlink } from "lucide-react";
import { createContext, Fragment, type KeyboardEvent, type ReactNode, use, useEffect, useId, useState } from "react";
import { useLocation } from "wouter";
import { call } from "../../api/client";
import { visible } from "../../ui/format";
import { FROM_DISK } from "./disk";
import style from "./Files.module.css";
import { fileUrl } from "./links";
import { GitMark, type GitState } from "./marks";

export function useFolder(workspaceId: string, path: string) {
  return useInfiniteQuery({
    ...FROM_DISK,
    queryKey: ["disk", workspaceId, "ListFolder", path],
    queryFn: ({ pageParam, signal }) =>
      call("ListFolder", { workspace_id: workspaceId, path, limit: 500, cursor: pageParam }, signal),
    initialPageParam: "",
    getNextPageParam: (page) => page.next_cursor || null,
    select: (data) => data.pages.flatMap((page) => page.entries),
  });
}

interface Props {
  workspaceId: string;
  chosen: string;
  marks: Map<string, GitState>;
}

interface Shared extends Props {
  open: Set<string>;
  toggle: (path: string) => void;
  rowId: (path: string) => string;
  active: string;
  setActive: (id: string) => void;
}

const TreeState = createContext<Shared | undefined>(undefined);

const foldersOf = (path: string) => [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
const levelOf = (row: Element | undefined) => Number(row?.getAttribute("aria-level"));

export function Tree(props: Props) {
  const { chosen } = props;
  const prefix = useId();
  const [open, setOpen] = useState(() => new Set(foldersOf(chosen)));
  const [active, setActive] = useState("");
  useEffect(() => setOpen((old) => new Set([...old, ...foldersOf(chosen)])), [chosen]);
  const toggle = (path: string) =>
    setOpen((old) => new Set(old.has(path) ? [...old].filter((other) => other !== path) : [...old, path]));
  const rowId = (path: string) => prefix + encodeURIComponent(path);

  const point = (row: Element | null | undefined) => {
    if (!row) return;
    setActive(row.id);
    row.scrollIntoView({ block: "nearest" });
  };
  const press = (event: KeyboardEvent<HTMLElement>) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const rows = [...event.currentTarget.children] as HTMLElement[];
    const at = rows.findIndex(({ id }) => id === active);
    const [row, next] = [rows[at], rows[at + 1]];
    const expanded = row?.getAttribute("aria-expanded");
    const starts = (other: Element) => other.textContent.toLowerCase().startsWith(event.key.toLowerCase());
    const keys: Record<string, () => unknown> = {
      ArrowDown: () => point(next),
      ArrowUp: () => point(rows[Math.max(at - 1, 0)]),
      Home: () => point(rows[0]),
      End: () => point(rows.at(-1)),
      Enter: () => row?.click(),
      " ": () => row?.click(),
      ArrowRight: () => (expanded === "false" ? row?.click() : levelOf(next) > levelOf(row) && point(next)),
      ArrowLeft: () =>
        expanded === "true" ? row?.click() : point(rows.slice(0, at).findLast((up) => levelOf(up) < levelOf(row))),
    };
    const byLetter = () => point(rows.slice(at + 1).find(starts) ?? rows.find(starts));
    const act = keys[event.key] ?? (event.key.length === 1 ? byLetter : undefined);
    if (!act) return;
    event.preventDefault();
    act();
  };
  return (
    <div
      role="tree"
      aria-label="Files"
      aria-activedescendant={active || undefined}
      tabIndex={0}
      className={style.rows}
      onKeyDown={press}
      onBlur={() => document.getElementById(active) || setActive("")}
      onFocus={({ currentTarget: tree }) => {
        const row = document.getElementById(active) ?? document.getElementById(rowId(chosen)) ?? tree.firstElementChild;
        // Scrolling under a pointer that is pressed would turn the click on another row.
        if (tree.matches(":focus-visible")) point(row);
      }}
    >
      <TreeState value={{ ...props, open, toggle, rowId, active, setActive }}>
        <Folder path="" level={1} />
      </TreeState>
    </div>
  );
}

function Folder({ path, level }: { path: string; level: number }) {
  const { workspaceId, marks, open, toggle } = use(TreeState) as Shared;
  const [, navigate] = useLocation();
  const { data, error, refetch, hasNextPage, fetchNextPage } = useFolder(workspaceId, path);
  const remark = error?.message ?? (!data ? "Loading…" : hasNextPage ? "Show more" : !data.length && "Empty");
  return (
    <>
      {data?.map(({ name, folder, link, ignored, secret }, place) => {
        const inner = path ? `${path}/${name}` : name;
        const Icon = folder ? ChevronRight : secret ? FileLock2 : link ? FileSymlink : File;
        const mark = marks.get(inner);
        return (
          <Fragment key={name}>
            <Row
              path={inner}
              level={level}
              place={[place + 1, hasNextPage ? -1 : data.length]}
              expanded={folder ? open.has(inner) : undefined}
              className={clsx(ignored && "muted")}
              onClick={() => (folder ? toggle(inner) : navigate(fileUrl(workspaceId, inner)))}
            >
              <Icon />
              <span className="clip grow" title={name}>
                {visible(name)}
              </span>
              {(secret || ignored) && <small>{secret ? "secret" : "ignored"}</small>}
              {mark && <GitMark state={mark} />}
            </Row>
            {folder && open.has(inner) && <Folder path={inner} level={level + 1} />}
          </Fragment>
        );
      })}
      {remark && (
        <Row
          path={`${path}/`}
          level={level}
          className={error ? style.failed : "muted"}
          onClick={() => (hasNextPage ? fetchNextPage() : refetch())}
        >
          {remark}
        </Row>
      )}
    </>
  );
}

interface RowProps {
  path: string;
  level: number;
  place?: [position: number, of: number];
  expanded?: boolean;
  className?: string;
  onClick: () => void;
  children: ReactNode;
}

function reveal(row: HTMLElement | null) {
  row?.scrollIntoView({ block: "nearest" });
}

function Row({ path, level, place, expanded, className, onClick, children }: RowProps) {
  const { rowId, active, setActive, chosen } = use(TreeState) as Shared;
  const id = rowId(path);
  return (
    // biome-ignore lint/a11y: the tree has the focus, and takes the keys
    <div
      id={id}
      ref={path === chosen ? reveal : undefined}
      role="treeitem"
      aria-level={level}
      aria-posinset={place?.[0]}
      aria-setsize={place?.[1]}
      aria-expanded={expanded}
      aria-selected={path === chosen}
      className={clsx(style.row, id === active && style.active, className)}
      style={{ paddingLeft: `${level * 0.875 - 0.5}rem` }}
      onClick={() => {
        setActive(id);
        onClick();
      }}
    >
      {children}
    </div>
  );
}
