// The frame of a panel's view, and the blocks that go in it. Each is also right in the dock and on a phone.
import clsx from "clsx";
import { ChevronRight } from "lucide-react";
import { createContext, type ReactNode, use, useEffect } from "react";
import { Link, useLocation } from "wouter";
import { create } from "zustand";
import style from "./Page.module.css";

/** Where a view is shown, and what the shell puts at the two ends of its header. */
export const Frame = createContext<{ docked: boolean; before?: ReactNode; after?: ReactNode }>({ docked: false });

export const useTitle = create(() => ({ title: "" }));

type Place = readonly [href: string, label: ReactNode];

interface PageProps {
  title: string;
  /** The view above this one. */
  parent?: Place;
  actions?: ReactNode;
  tabs?: Place[];
  /** The content takes all the room, and sees to its own scrolling. */
  fill?: boolean;
  children: ReactNode;
}

export function Page({ title, parent, actions, tabs, fill, children }: PageProps) {
  const { docked, before, after } = use(Frame);
  const Heading = docked ? "h2" : "h1";
  useEffect(() => {
    if (!docked) useTitle.setState({ title });
  }, [docked, title]);
  return (
    <div className={style.page}>
      <div className={style.header}>
        {before}
        {parent && (
          <Link href={parent[0]} className={style.parent}>
            {parent[1]}
            <ChevronRight />
          </Link>
        )}
        <Heading className="clip grow">{title}</Heading>
        {actions && <div className={style.actions}>{actions}</div>}
        {after}
      </div>
      {tabs && <Tabs label={`${title}${docked ? ", docked" : ""}`} tabs={tabs} />}
      <div className={fill ? style.fill : style.scroll} tabIndex={fill ? undefined : 0}>
        {fill ? children : <div className={style.content}>{children}</div>}
      </div>
    </div>
  );
}

function Tabs({ label, tabs }: { label: string; tabs: Place[] }) {
  const [path] = useLocation();
  const fitting = tabs.map(([href]) => href).filter((href) => `${path}/`.startsWith(`${href.split("?")[0]}/`));
  const current = fitting.toSorted((a, b) => b.length - a.length)[0];
  return (
    <nav aria-label={label} className={style.tabs}>
      {tabs.map(([href, text]) => (
        <Link key={href} href={href} aria-current={href === current ? "page" : undefined}>
          {text}
        </Link>
      ))}
    </nav>
  );
}

interface SectionProps {
  title: string;
  note?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Section({ title, note, actions, children }: SectionProps) {
  const Heading = use(Frame).docked ? "h3" : "h2";
  return (
    <section className={style.section}>
      <div className="row wrap">
        <div className={style.heading}>
          <Heading>{title}</Heading>
          {note && <p className="muted">{note}</p>}
        </div>
        {actions}
      </div>
      {children}
    </section>
  );
}

export function Card({ className, children }: { className?: string; children: ReactNode }) {
  return <div className={clsx(style.card, className)}>{children}</div>;
}

type Pair = readonly [name: string, value: ReactNode];

/** A few large figures in a row. A panel's summary is one of these. */
export function Figures({ figures }: { figures: Pair[] }) {
  return <Pairs className={style.figures} pairs={figures} />;
}

/** Names and values, one to a line. Those without a value are left out. */
export function Facts({ facts }: { facts: Pair[] }) {
  return <Pairs className={style.facts} pairs={facts.filter(([, value]) => value || value === 0)} />;
}

function Pairs({ className, pairs }: { className?: string; pairs: Pair[] }) {
  return (
    <dl className={className}>
      {pairs.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
