import { LayoutGrid, LogOut, type LucideIcon, Monitor, Moon, Search, SquarePen, Sun, UserRound } from "lucide-react";
import { Link, useLocation } from "wouter";
import { useLive, useWaiting } from "../api/live";
import { useRead } from "../api/queries";
import { signOut } from "../api/signIn";
import logo from "../logo.svg";
import { Sessions } from "../panels/chat/Sessions";
import { usePanels } from "../panels/registry";
import { Button, LinkButton } from "../ui/Button";
import { cost } from "../ui/format";
import { Badge, COMMAND_KEY, Key } from "../ui/Marks";
import { Menu, MenuItem, MenuLine } from "../ui/Menu";
import { toast } from "../ui/Toasts";
import { useLayout, useOverlays } from "./layout";
import style from "./Sidebar.module.css";

export const THEMES = [
  ["system", "Follow the system", Monitor],
  ["light", "Light", Sun],
  ["dark", "Dark", Moon],
] as const;

export function Sidebar() {
  const panels = usePanels();
  return (
    <header className={style.sidebar}>
      <div className={style.brand}>
        <img src={logo} alt="" width={20} height={20} />
        <strong className="grow">Terret</strong>
        <LinkButton href="/chat" icon={SquarePen} label="New chat" />
      </div>
      <button
        type="button"
        className={style.place}
        aria-keyshortcuts="Control+K Meta+K"
        onClick={() => useOverlays.setState({ palette: true, sidebar: false })}
      >
        <Search />
        <span className="grow">Commands</span>
        <Key>{COMMAND_KEY} K</Key>
      </button>
      <nav aria-label="Places" className={style.places}>
        {[true, false].map((main) => (
          <div key={`${main}`}>
            {!main && <Place id="overview" title="Overview" icon={LayoutGrid} />}
            {panels
              .filter((panel) => panel.main === main)
              .map((panel) => (
                <Place key={panel.id} id={panel.id} title={panel.title} icon={panel.icon} />
              ))}
          </div>
        ))}
      </nav>
      <div className={style.sessions}>
        <Sessions />
      </div>
      <Account />
    </header>
  );
}

function Place({ id, title, icon: Icon }: { id: string; title: string; icon: LucideIcon }) {
  const [path] = useLocation();
  const href = useLayout(({ chat }) => (id === "chat" ? chat : `/${id}`));
  const waiting = useWaiting();
  return (
    <Link href={href} className={style.place} aria-current={path.split("/")[1] === id ? "page" : undefined}>
      <Icon />
      <span className="grow">{title}</span>
      {id === "approvals" && waiting > 0 && <Badge tone="accent">{waiting}</Badge>}
    </Link>
  );
}

function Account() {
  const { data: me } = useRead("GetIdentity", {});
  const spend = useLive((live) => live.spend);
  const theme = useLayout((layout) => layout.theme);
  const leave = () => signOut().catch((error) => toast({ topic: "sign-out", text: error.message, failure: true }));
  return (
    <div className={style.account}>
      <Menu
        button={
          <Button look="quiet" icon={UserRound}>
            <span className="clip">{me?.user ?? "Account"}</span>
          </Button>
        }
      >
        {THEMES.map(([name, label, icon]) => (
          <MenuItem
            key={name}
            icon={icon}
            checked={name === theme}
            onSelect={() => useLayout.setState({ theme: name })}
          >
            {label}
          </MenuItem>
        ))}
        <MenuLine />
        <MenuItem icon={LogOut} onSelect={leave}>
          Sign out
        </MenuItem>
      </Menu>
      {spend && <span className="clip">Today: {cost(spend)}</span>}
    </div>
  );
}
