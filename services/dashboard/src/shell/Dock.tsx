// The panels beside the chat. Each has a URL of its own, which its links change.
import { Maximize2, X } from "lucide-react";
import { createContext, type KeyboardEvent, type PointerEvent, use } from "react";
import { type BaseLocationHook, Router, useLocation } from "wouter";
import { navigate } from "wouter/use-browser-location";
import { PANELS, panelAt } from "../panels/registry";
import { Button } from "../ui/Button";
import { Frame } from "../ui/Page";
import style from "./Dock.module.css";
import { Guarded } from "./Guarded";
import { dock, undock, useLayout } from "./layout";

const NARROWEST = 320;
const WIDEST = 1200;
const STEP = 32;
const IN_DOCK = { docked: true };

const DockedUrl = createContext("");

function go(url: string) {
  if ((panelAt(url)?.id ?? "chat") === "chat") navigate(url);
  else dock(url);
}

const useDockedPath: BaseLocationHook = () => [use(DockedUrl).split("?")[0] ?? "", go];
const useDockedSearch = () => new URL(use(DockedUrl), location.origin).search;

export function Dock() {
  const { docked, front, dockWidth } = useLayout();
  const [, leaveChat] = useLocation();
  const panels = Object.keys(docked).flatMap((id) => PANELS.filter((panel) => panel.id === id));
  const shown = panels.find(({ id }) => id === front) ?? panels[0];
  if (!shown) return null;
  const url = docked[shown.id] ?? "";
  return (
    <aside aria-label="Docked panels" className={style.dock} style={{ width: dockWidth }}>
      <Handle width={dockWidth} />
      <div className={style.bar}>
        <div className={style.tabs}>
          {panels.map(({ id, title, icon }) => (
            <Button
              key={id}
              look="quiet"
              icon={icon}
              aria-current={id === shown.id}
              onClick={() => useLayout.setState({ front: id })}
            >
              {title}
            </Button>
          ))}
        </div>
        <Button icon={Maximize2} label={`Open ${shown.title} as a page`} onClick={() => leaveChat(url)} />
        <Button
          icon={X}
          label={`Close ${shown.title}`}
          onClick={() => {
            undock(shown.id);
            if (panels.length === 1) document.getElementById("page")?.focus();
          }}
        />
      </div>
      <div className={style.panel}>
        <DockedUrl value={url}>
          <Router hook={useDockedPath} searchHook={useDockedSearch}>
            <Frame value={IN_DOCK}>
              <Guarded key={shown.id}>
                <shown.View />
              </Guarded>
            </Frame>
          </Router>
        </DockedUrl>
      </div>
    </aside>
  );
}

function Handle({ width }: { width: number }) {
  const resize = (to: number) =>
    useLayout.setState({ dockWidth: Math.min(WIDEST, Math.max(NARROWEST, Math.round(to))) });
  const drag = (event: PointerEvent) => {
    if (event.currentTarget.hasPointerCapture(event.pointerId)) resize(innerWidth - event.clientX);
  };
  const press = ({ key }: KeyboardEvent) => {
    if (key === "ArrowLeft" || key === "ArrowRight") resize(width + (key === "ArrowLeft" ? STEP : -STEP));
  };
  return (
    <hr
      className={style.handle}
      tabIndex={0}
      title="Drag or double-click to resize"
      aria-label="Width of the dock"
      aria-orientation="vertical"
      aria-valuenow={width}
      aria-valuemin={NARROWEST}
      aria-valuemax={WIDEST}
      onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
      onPointerMove={drag}
      onDoubleClick={() => resize(width < innerWidth / 2.5 ? innerWidth / 2 : innerWidth / 3)}
      onKeyDown={press}
    />
  );
}
