// Every panel. The sidebar, the routes, the dock, the overview and the palette all come from this list.
import {
  Activity,
  Boxes,
  Brain,
  FolderGit2,
  Grid3x3,
  Inbox,
  ListTodo,
  ListTree,
  type LucideIcon,
  MessageSquare,
  Plug,
  Settings,
  Share2,
  Telescope,
  UsersRound,
  WandSparkles,
} from "lucide-react";
import { type ComponentType, lazy } from "react";
import { useTeam } from "../api/queries";

export interface Panel {
  /** Its URLs start with this. */
  id: string;
  title: string;
  icon: LucideIcon;
  /** One of the main places, which the sidebar lists first. */
  main: boolean;
  /** Shows any URL of the panel, as a page or in the dock. */
  View: ComponentType;
  /** Three to five figures, for the overview. */
  Summary: ComponentType;
}

type Load = () => Promise<{ default: ComponentType }>;

function panel(title: string, icon: LucideIcon, main: boolean, view: Load, summary: Load): Panel {
  return { id: title.toLowerCase(), title, icon, main, View: lazy(view), Summary: lazy(summary) };
}

// biome-ignore format: one line a panel
export const PANELS = [
  panel("Chat", MessageSquare, true, () => import("./chat/View"), () => import("./chat/Summary")),
  panel("Runs", ListTree, true, () => import("./runs/View"), () => import("./runs/Summary")),
  panel("Tasks", ListTodo, true, () => import("./tasks/View"), () => import("./tasks/Summary")),
  panel("Models", Boxes, true, () => import("./models/View"), () => import("./models/Summary")),
  panel("Workspaces", FolderGit2, true, () => import("./workspaces/View"), () => import("./workspaces/Summary")),
  panel("Shared", Share2, false, () => import("./shared/View"), () => import("./shared/Summary")),
  panel("Approvals", Inbox, false, () => import("./approvals/View"), () => import("./approvals/Summary")),
  panel("Skills", WandSparkles, false, () => import("./skills/View"), () => import("./skills/Summary")),
  panel("Memory", Brain, false, () => import("./memory/View"), () => import("./memory/Summary")),
  panel("Research", Telescope, false, () => import("./research/View"), () => import("./research/Summary")),
  panel("Atlas", Grid3x3, false, () => import("./atlas/View"), () => import("./atlas/Summary")),
  // Not "MCP", since the gateway speaks that protocol at /mcp.
  panel("Connectors", Plug, false, () => import("./mcp/View"), () => import("./mcp/Summary")),
  panel("Team", UsersRound, false, () => import("./team/View"), () => import("./team/Summary")),
  panel("System", Activity, false, () => import("./system/View"), () => import("./system/Summary")),
  panel("Settings", Settings, false, () => import("./settings/View"), () => import("./settings/Summary")),
];

const FOR_TEAMS = ["team", "shared"];

/** Those to offer. Someone who is alone reaches the others only by their URLs and the palette. */
export function usePanels(): Panel[] {
  const team = useTeam();
  return PANELS.filter(({ id }) => team || !FOR_TEAMS.includes(id));
}

export function panelAt(url: string): Panel | undefined {
  return PANELS.find(({ id }) => id === url.split(/[/?#]/)[1]);
}
