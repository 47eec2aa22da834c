// A citation's number, which opens its passage.
import { createContext, type ReactNode, use, useMemo, useState } from "react";
import { Link, useLocation } from "wouter";
import { SharedBy } from "../../api/queries";
import { Dialog } from "../../ui/Dialog";
import { BesideLink } from "../chat/parts";
import style from "./Answer.module.css";
import type { Cite, Sources } from "./citations";
import { textUrl } from "./links";
import { Marked } from "./Marked";
import { Byline, Notices, titleOf } from "./Work";

const Context = createContext<{ sources: Sources; show: (cite: Cite) => void }>({ sources: new Map(), show() {} });

/** Around marks. It shows those passages that have no page: another user's, and those that are not stored. */
export function Citing({ sources, children }: { sources: Sources; children: ReactNode }) {
  const [shown, show] = useState<Cite>();
  return (
    <Context value={useMemo(() => ({ sources, show }), [sources])}>
      {children}
      {shown && <Quoted cite={shown} onClose={() => show(undefined)} />}
    </Context>
  );
}

function standing({ checked, claim }: Cite): [state: string, words: string] {
  if (!checked) return ["unchecked", "not checked"];
  if (claim?.verdict === "contradicted") return ["failed", "it contradicts the claim"];
  if (!checked.verified) return ["failed", "not verified"];
  return claim?.verdict === "supported" ? ["passed", "verified"] : ["failed", "the claim is not supported"];
}

export function CitationMark({ cite }: { cite: Cite }) {
  const { sources, show } = use(Context);
  const [path] = useLocation();
  const shared = use(SharedBy);
  const { number, quote, checked } = cite;
  const source = sources.get(number);
  const named = source ?? checked?.passage;
  const [state, words] = standing(cite);
  const notice = named?.work?.notices[0]?.kind;
  const name = `Source${number ? ` ${number}` : ""}${named ? `, ${titleOf(named)}` : ""}: ${words}${notice ? `, with a notice of ${notice}` : ""}`;
  const mark = {
    className: style.mark,
    "data-state": state,
    "data-notice": Boolean(notice),
    "aria-label": name,
    title: quote ? `${name}\n\n“${quote}”` : name,
    children: `${number || "•"}${notice ? " !" : ""}`,
  };
  const textId = checked?.passage?.text_id || source?.text_id;
  if (shared || !textId) return <button type="button" aria-haspopup="dialog" {...mark} onClick={() => show(cite)} />;
  const place = checked?.verified ? { start: checked.quote_start, end: checked.quote_end } : undefined;
  const href = textUrl(textId, place ?? (quote ? { quote } : undefined));
  return path.startsWith("/chat") ? <BesideLink href={href} {...mark} /> : <Link href={href} {...mark} />;
}

function Quoted({ cite, onClose }: { cite: Cite; onClose: () => void }) {
  const { number, quote, checked, claim } = cite;
  const passage = checked?.verified ? checked.passage : undefined;
  const named = use(Context).sources.get(number) ?? passage;
  return (
    <Dialog title={named ? titleOf(named) : `Source ${number}`} onClose={onClose}>
      {named && <Byline of={named} />}
      <Notices work={named?.work} />
      {checked && passage ? (
        <blockquote className={style.passage}>
          <Marked
            text={passage.text}
            start={checked.quote_start - passage.start}
            end={checked.quote_end - passage.start}
          />
        </blockquote>
      ) : (
        <>
          {quote && <blockquote className={style.passage}>{quote}</blockquote>}
          {!checked && <p className="muted">This citation has not been checked against its source.</p>}
        </>
      )}
      {claim?.faults.map(({ text }, place) => (
        <p key={place} className={style.warn}>
          {text}
        </p>
      ))}
    </Dialog>
  );
}
