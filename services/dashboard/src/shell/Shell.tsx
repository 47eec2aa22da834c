// The sidebar, the page and the dock.
import { Menu as Bars, PanelRight } from "lucide-react";
import { lazy, Suspense, useEffect } from "react";
import { Redirect, useLocation, useSearch } from "wouter";
import { stayLive, useLive, useWaiting } from "../api/live";
import { type Panel, panelAt, usePanels } from "../panels/registry";
import { notifyOfApprovals } from "../panels/settings/notifications";
import { Button } from "../ui/Button";
import { Confirmation, Modal } from "../ui/Dialog";
import { Ticks } from "../ui/Marks";
import { Menu, MenuItem } from "../ui/Menu";
import { Frame, useTitle } from "../ui/Page";
import { Spinner } from "../ui/States";
import { Toasts } from "../ui/Toasts";
import { Dock } from "./Dock";
import { Guarded, NoSuchPage } from "./Guarded";
import { dock, useLayout, useOverlays } from "./layout";
import { Overview } from "./Overview";
import style from "./Shell.module.css";
import { Sidebar } from "./Sidebar";
import { useNarrow } from "./useNarrow";

const Palette = lazy(() => import("../palette/Palette"));

export function Shell() {
  const [path] = useLocation();
  const narrow = useNarrow();
  const overlays = useOverlays();
  const panel = panelAt(path);
  const View = panel?.View ?? (path === "/overview" ? Overview : NoSuchPage);
  useEffect(() => {
    const stop = new AbortController();
    void stayLive(stop.signal);
    addEventListener("keydown", togglePalette, { signal: stop.signal });
    return () => stop.abort();
  }, []);
  useEffect(notifyOfApprovals, []);
  useEffect(() => {
    if (panel?.id === "chat") useLayout.setState({ chat: path });
  }, [panel, path]);
  if (path === "/") return <Redirect to="/chat" replace />;
  const frame = narrow ? { before: <OpenSidebar /> } : { after: panel && <DockControl panel={panel} /> };
  return (
    <div className={style.shell}>
      <a href="#page" className={style.skip}>
        Skip to the page
      </a>
      {!narrow && <Sidebar />}
      <main id="page" className={style.page} tabIndex={-1}>
        <Connection />
        <Frame value={{ docked: false, ...frame }}>
          <Guarded key={panel?.id ?? path}>
            <View />
          </Guarded>
        </Frame>
      </main>
      {!narrow && panel?.id === "chat" && <Dock />}
      {narrow && overlays.sidebar && (
        <Modal
          className={style.drawer}
          aria-label="Menu"
          onClose={closeSidebar}
          onClick={({ target }) => (target as Element).closest("a") && closeSidebar()}
        >
          <Sidebar />
        </Modal>
      )}
      <Suspense>{overlays.palette && <Palette onClose={() => useOverlays.setState({ palette: false })} />}</Suspense>
      <Confirmation />
      <Toasts />
      <TabTitle />
    </div>
  );
}

function closeSidebar() {
  useOverlays.setState({ sidebar: false });
}

function togglePalette(event: KeyboardEvent) {
  if (event.key !== "k" || !(event.metaKey || event.ctrlKey)) return;
  event.preventDefault();
  useOverlays.setState(({ palette }) => ({ palette: !palette }));
}

function TabTitle() {
  const { title } = useTitle();
  const waiting = useWaiting();
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${title ? `${title} · ` : ""}Terret`;
  }, [title, waiting]);
  return null;
}

function Connection() {
  const lost = useLive(({ connection }) => connection === "lost");
  const cause = useLive((live) => live.cause);
  return (
    <div role="status">
      {lost && (
        <div className={style.lost}>
          <Spinner />
          <span>Reconnecting to Terret. What you see may be out of date. {cause && <Ticks text={cause} />}</span>
        </div>
      )}
    </div>
  );
}

function OpenSidebar() {
  const waiting = useWaiting();
  return (
    <Button
      icon={Bars}
      label={waiting ? `Menu, ${waiting} waiting for approval` : "Menu"}
      className={style.opener}
      data-waiting={waiting > 0}
      onClick={() => useOverlays.setState({ sidebar: true })}
    />
  );
}

function DockControl({ panel }: { panel: Panel }) {
  const [path, go] = useLocation();
  const search = useSearch();
  const panels = usePanels();
  if (panel.id !== "chat") {
    const moveBesideChat = () => {
      dock(search ? path + location.search : path);
      go(useLayout.getState().chat);
    };
    return <Button icon={PanelRight} label="Dock beside the chat" onClick={moveBesideChat} />;
  }
  return (
    <Menu align="end" button={<Button icon={PanelRight} label="Dock a panel" />}>
      {panels
        .filter((each) => each !== panel)
        .map(({ id, title, icon }) => (
          <MenuItem key={id} icon={icon} onSelect={() => dock(useLayout.getState().docked[id] ?? `/${id}`)}>
            {title}
          </MenuItem>
        ))}
    </Menu>
  );
}
