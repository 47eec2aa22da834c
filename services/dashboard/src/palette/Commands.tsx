// The palette's list: places, recent things, the layout, and every action.
import { Command } from "cmdk";
import {
  ArrowRight,
  Eye,
  FolderGit2,
  LayoutGrid,
  ListTree,
  type LucideIcon,
  MessageSquare,
  PanelRight,
  PanelRightClose,
  Pencil,
  Search,
  SquarePen,
  TriangleAlert,
} from "lucide-react";
import { useLocation } from "wouter";
import { useLive } from "../api/live";
import { useRead } from "../api/queries";
import { actions } from "../generated/actions";
import { PANELS } from "../panels/registry";
import { dock, undock, useLayout } from "../shell/layout";
import { THEMES } from "../shell/Sidebar";
import { useNarrow } from "../shell/useNarrow";
import { words } from "../ui/format";
import { Badge, Key } from "../ui/Marks";
import { Problem } from "../ui/States";
import { type Action, useLacks } from "./manifest";
import style from "./Palette.module.css";
import { LISTED, pageOf } from "./referents";

interface Entry {
  id: string;
  title: string;
  icon: LucideIcon;
  note?: string;
  /** More words that find it. */
  also?: string;
  /** Where it leads, once `run` has run. */
  url?: string;
  run?: () => void;
  action?: Action;
}

interface Group {
  heading: string;
  entries: Entry[];
  /** How many are shown before anything is typed. */
  atFirst?: number;
}

const EFFECT_ICONS = { reads: Eye, changes: Pencil, destroys: TriangleAlert };
const ACTIONS = actions
  .map((action): Entry => {
    const { name, title, summary, effect } = action;
    return { id: name, title, icon: EFFECT_ICONS[effect], note: summary.replaceAll("`", ""), also: name, action };
  })
  .toSorted((a, b) => a.title.localeCompare(b.title));

interface Props {
  search: string;
  onSearch: (search: string) => void;
  onAction: (action: Action) => void;
  onClose: () => void;
}

export function Commands({ search, onSearch, onAction, onClose }: Props) {
  const [, go] = useLocation();
  const { groups, error } = useGroups(search);
  const found = narrow(groups, search);
  function select({ action, run, url }: Entry) {
    if (action) return onAction(action);
    onClose();
    run?.();
    if (url) go(url);
  }
  return (
    <Command label="Search commands" className={style.step} shouldFilter={false} vimBindings={false} loop>
      <div className={style.search}>
        <Search />
        <Command.Input
          autoFocus
          data-autofocus
          placeholder="Go to a place, or find an action…"
          value={search}
          onValueChange={onSearch}
        />
      </div>
      <Command.List label="Commands" className={style.list} hidden={!found.length}>
        {found.map(({ heading, entries }) => (
          <Command.Group key={heading} heading={heading}>
            {entries.map((entry) => (
              <Command.Item key={entry.id} value={entry.id} onSelect={() => select(entry)}>
                <entry.icon />
                <span className="clip">{entry.title}</span>
                <small className="clip grow" aria-hidden={!!entry.action}>
                  {entry.note}
                </small>
                {entry.action && <Needs role={entry.action.role} />}
              </Command.Item>
            ))}
          </Command.Group>
        ))}
      </Command.List>
      <p role="status" className={style.nothing}>
        {!found.length && `Nothing fits “${search.trim()}”.`}
      </p>
      <div className={style.keys}>
        <span>
          <Key>↑</Key> <Key>↓</Key> to move
        </span>
        <span>
          <Key>Enter</Key> to choose
        </span>
        <span>
          <Key>Esc</Key> to close
        </span>
      </div>
      {error && (
        <div className={style.footer}>
          <Problem error={`Sessions and workspaces may be missing. ${error.message}`} />
        </div>
      )}
    </Command>
  );
}

function Needs({ role }: { role: Action["role"] }) {
  return useLacks(role) && <Badge>Needs {role}</Badge>;
}

function useGroups(search: string): { groups: Group[]; error: Error | null } {
  const { chat, docked, theme } = useLayout();
  const hasDock = !useNarrow();
  const sessions = useRead("ListSessions", { limit: LISTED });
  const hasOlder = !!(sessions.data?.next_cursor && search.trim());
  const older = useRead("ListSessions", { search: search.trim() }, { enabled: hasOlder, keep: true });
  const listed = [...(sessions.data?.sessions ?? []), ...((hasOlder && older.data?.sessions) || [])];
  const workspaces = useRead("ListWorkspaces", { limit: LISTED });
  const runs = useLive((live) => live.runs);
  const pasted = pageOf(search.trim());
  const link = (url: string, title: string, icon: LucideIcon, note?: string): Entry => {
    return { id: `${url} ${title.slice(0, 10)}`.trim(), title: title.slice(0, 200), icon, note, url };
  };
  const places = [
    link("/chat", "New chat", SquarePen),
    ...PANELS.map(({ id, title, icon }) => link(id === "chat" ? chat : `/${id}`, title, icon)),
    link("/overview", "Overview", LayoutGrid),
    ...(pasted ? [link(pasted.url, `Open the ${pasted.referent} ${search.trim()}`, ArrowRight)] : []),
  ];
  const docking = PANELS.filter(({ id }) => hasDock && id !== "chat").map(({ id, title }): Entry => {
    if (docked[id]) return { id, title: `Close ${title} in the dock`, icon: PanelRightClose, run: () => undock(id) };
    return { id, title: `Dock ${title} beside the chat`, icon: PanelRight, run: () => dock(`/${id}`), url: chat };
  });
  const themes = THEMES.map(([name, title, icon]): Entry => {
    const run = () => useLayout.setState({ theme: name });
    return { id: `theme ${name}`, title: `Theme: ${title}`, icon, note: name === theme ? "In use" : "", run };
  });
  const groups: Group[] = [
    { heading: "Go to", entries: places },
    {
      heading: "Recent sessions",
      atFirst: 4,
      entries: [...new Map(listed.map((it) => [it.session_id, it])).values()].map((it) =>
        link(`/chat/${it.session_id}`, it.title || "Untitled", MessageSquare, it.workspace.split("/").at(-1)),
      ),
    },
    {
      heading: "Recent runs",
      atFirst: 3,
      entries: runs.map((it) => link(`/runs/${it.run_id}`, it.prompt || words(it.kind), ListTree, words(it.status))),
    },
    {
      heading: "Workspaces",
      atFirst: 3,
      entries: (workspaces.data?.workspaces ?? []).map((it) =>
        link(`/workspaces/${it.workspace_id}`, it.name, FolderGit2, it.path),
      ),
    },
    { heading: "Layout", entries: [...themes, ...docking] },
    { heading: "Actions", entries: ACTIONS },
  ];
  return { groups, error: sessions.error ?? older.error ?? workspaces.error };
}

/** The entries that hold every word, and their groups, the best first. */
function narrow(groups: Group[], search: string): Group[] {
  const sought = search.trim().toLowerCase();
  const ranked = groups.map(({ heading, entries, atFirst }) => {
    const scored = entries.map((entry) => ({ entry, score: sought ? score(entry, sought) : 1 }));
    const kept = scored.filter((each) => each.score > 0).toSorted((a, b) => b.score - a.score);
    const shown = kept.slice(0, sought ? undefined : atFirst).map((each) => each.entry);
    return { heading, entries: shown, best: kept[0]?.score ?? 0 };
  });
  return ranked.filter(({ best }) => best).toSorted((a, b) => b.best - a.best);
}

function score({ title, note = "", also = "" }: Entry, sought: string): number {
  const own = title.toLowerCase();
  if (own === sought || also.toLowerCase() === sought) return 5;
  const holds = (text: string, before = "") => sought.split(/\s+/).every((word) => text.includes(before + word));
  // Among equals, a shorter title is a closer fit.
  const closeness = sought.length / (own.length + sought.length);
  if (own.startsWith(sought)) return 3 + closeness;
  if (holds(` ${own}`, " ")) return 2 + closeness;
  return holds(`${own} ${also} ${note}`.toLowerCase()) ? 1 : 0;
}
