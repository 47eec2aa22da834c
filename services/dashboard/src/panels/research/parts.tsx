// Small things that several of the panel's views have.
import { TriangleAlert } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link, useSearchParams } from "wouter";
import { Button } from "../../ui/Button";
import { SearchBox } from "../../ui/Form";
import style from "./Research.module.css";

export function List({ label, children }: { label: string; children: ReactNode }) {
  return (
    <ul className={style.rows} aria-label={label}>
      {children}
    </ul>
  );
}

interface ItemProps {
  name: string;
  href?: string;
  number?: number;
  marks?: ReactNode;
  aside?: ReactNode;
  children?: ReactNode;
}

export function Item({ name, href, number, marks, aside, children }: ItemProps) {
  return (
    <li>
      {number !== undefined && <span className={style.number}>{number}</span>}
      <div className={style.about}>
        <div className="row wrap">
          {href ? (
            <Link href={href} className={style.name}>
              {name}
            </Link>
          ) : (
            <span className={style.name}>{name}</span>
          )}
          {marks}
        </div>
        {children}
      </div>
      {aside && <div className={style.aside}>{aside}</div>}
    </li>
  );
}

export function Caution({ children }: { children: ReactNode }) {
  return (
    <div className={style.caution} role="status">
      <TriangleAlert />
      <div>{children}</div>
    </div>
  );
}

/** A figure from 0 to 1. */
export function Score({ name, value }: { name: string; value: number }) {
  return (
    <span title={name}>
      <span className={style.meter}>
        <span style={{ width: `${Math.max(value, 0) * 100}%` }} />
      </span>
      <span className="unseen">{name} </span>
      {value.toFixed(2)}
    </span>
  );
}

export function useQueryText(): string {
  return useSearchParams()[0].get("q")?.trim() ?? "";
}

/** Puts what is typed into the URL when it is sent, so that no half-typed words go anywhere. */
export function SearchForm({ label, children }: { label: string; children?: ReactNode }) {
  const [, setSearch] = useSearchParams();
  const query = useQueryText();
  const [typed, setTyped] = useState({ over: query, text: query });
  const text = typed.over === query ? typed.text : query;
  return (
    <form
      className="row wrap"
      onSubmit={(event) => {
        event.preventDefault();
        setSearch(text.trim() ? { q: text.trim() } : {});
      }}
    >
      <SearchBox
        label={label}
        value={text}
        onChange={({ target: { value } }) => {
          setTyped({ over: value ? query : "", text: value });
          if (!value && query) setSearch({});
        }}
      />
      <Button type="submit">Search</Button>
      {children}
    </form>
  );
}
