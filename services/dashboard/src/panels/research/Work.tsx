// What is known of a paper, a page or a file. All of it came from outside, and stays text.
import { ArrowUpRight, Lock, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { Of } from "../../api/client";
import { visible, words } from "../../ui/format";
import { Badge } from "../../ui/Marks";
import style from "./Research.module.css";

const NAMED_AUTHORS = 3;

export const KINDS = { "": "", file: "File", feed_item: "Feed item", paper: "Paper", page: "Page" };

interface Named {
  work?: Of<"Work">;
  source_id?: string;
}

export function titleOf({ work, source_id }: Named): string {
  return visible(work?.title || source_id || work?.url || "Untitled");
}

export function Outside({ href, children }: { href: string; children: ReactNode }) {
  if (!/^https?:\/\//i.test(href)) return <span>{children}</span>;
  return (
    <a href={href} title={href} target="_blank" rel="noreferrer" className={style.outside}>
      {children}
      <ArrowUpRight />
    </a>
  );
}

/** Who, where and when, and a link to the original. */
export function Byline({ of: { work, source_id }, children }: { of: Named; children?: ReactNode }) {
  const { authors = [], venue, published, doi, arxiv_id, url, title } = work ?? {};
  const who = authors.slice(0, NAMED_AUTHORS).join(", ") + (authors.length > NAMED_AUTHORS ? " et al." : "");
  const path = (id: string) => id.split("/").map(encodeURIComponent).join("/");
  return (
    <div className={style.byline}>
      {[who, venue, published].map((text, place) => text && <span key={place}>{visible(text)}</span>)}
      {doi ? (
        <Outside href={`https://doi.org/${path(doi)}`}>{visible(doi)}</Outside>
      ) : arxiv_id ? (
        <Outside href={`https://arxiv.org/abs/${path(arxiv_id)}`}>arXiv:{visible(arxiv_id)}</Outside>
      ) : url ? (
        <Outside href={url}>{(URL.canParse(url) && new URL(url).host) || visible(url)}</Outside>
      ) : (
        title && source_id && title !== source_id && <span>{visible(source_id)}</span>
      )}
      {children}
    </div>
  );
}

export function Notices({ work }: { work: Of<"Work"> | undefined }) {
  return [...new Set(work?.notices.map(({ kind }) => kind))].map((kind) => (
    <span key={kind}>
      <Badge tone={/retract|withdraw|remov/.test(kind) ? "bad" : "warn"}>
        <TriangleAlert />
        {kind === "retraction" ? "Retracted" : words(kind)}
      </Badge>
    </span>
  ));
}

export function LocalBadge({ of }: { of: { local_only: boolean } }) {
  if (!of.local_only) return null;
  return (
    <Badge>
      <Lock /> Local only
    </Badge>
  );
}
