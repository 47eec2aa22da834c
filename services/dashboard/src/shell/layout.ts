// How this browser's dashboard is arranged. It is remembered.
import { useSearchParams } from "wouter";
import { create } from "zustand";
import { persist } from "zustand/middleware";
import { panelAt } from "../panels/registry";

interface Layout {
  theme: "system" | "light" | "dark";
  /** The URL that each docked panel shows, by the panel's id, in the order of their tabs. */
  docked: Record<string, string>;
  /** The docked panel that is in front. */
  front: string;
  dockWidth: number;
  /** The ids of the panels whose summaries were taken off the overview. */
  hidden: string[];
  /** The chat that was open last. */
  chat: string;
}

export const useLayout = create(
  persist<Layout>(() => ({ theme: "system", docked: {}, front: "", dockWidth: 480, hidden: [], chat: "/chat" }), {
    name: "terret.layout",
  }),
);

// Otherwise this tab's next change would bring back what another has closed.
addEventListener("storage", () => useLayout.persist.rehydrate());

const applyTheme = ({ theme }: Layout) => document.documentElement.setAttribute("data-theme", theme);
applyTheme(useLayout.getState());
useLayout.subscribe(applyTheme);

/** Shows a URL beside the chat. Call it only for something that the user did: a closed panel stays closed. */
export function dock(url: string) {
  const id = panelAt(url)?.id;
  if (id) useLayout.setState(({ docked }) => ({ docked: { ...docked, [id]: url }, front: id }));
}

export function undock(id: string) {
  const { [id]: _, ...docked } = useLayout.getState().docked;
  useLayout.setState({ docked });
}

/** The panels stay docked, but their URLs name a user's files and searches. */
export function forgetPlaces() {
  const docked = Object.keys(useLayout.getState().docked).map((id) => [id, `/${id}`]);
  useLayout.setState({ docked: Object.fromEntries(docked), chat: "/chat" });
}

/** What the open chat is about, for the panels beside it to start from. Both are empty on any other page. */
export const useBeside = create(() => ({ sessionId: "", workspaceId: "" }));

/** The workspace that a panel keeps to: the one in its URL, or else the open chat's. */
export function useWorkspace(): string {
  const beside = useBeside(({ workspaceId }) => workspaceId);
  return useSearchParams()[0].get("workspace") ?? beside;
}

export const useOverlays = create(() => ({ palette: false, sidebar: false }));
