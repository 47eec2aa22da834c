// A stored text, with a passage or a quote marked in it.
import { useQuery } from "@tanstack/react-query";
import { BookPlus, FileX, Trash2 } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { Link, Redirect, useLocation, useSearchParams } from "wouter";
import { ApiError, call, type Of } from "../../api/client";
import { useMay, useRead } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { plural, visible } from "../../ui/format";
import { Time } from "../../ui/Marks";
import { Facts, Page } from "../../ui/Page";
import { Empty, Loaded, Problem } from "../../ui/States";
import { textUrl } from "./links";
import { Marked } from "./Marked";
import { Caution } from "./parts";
import style from "./Research.module.css";
import { Byline, KINDS, LocalBadge, Notices, titleOf } from "./Work";

const PARENT = ["/research/library", "Library"] as const;
// In characters: what is shown on each side of a mark, and what each press adds.
const CONTEXT = 1_500;
const PIECE = 20_000;
const LONGEST_QUOTE = 2_000;

type Stretch = { start: number; end: number };

export function DocumentPage({ id }: { id: string }) {
  return (
    <Page title="Document" parent={PARENT}>
      <Loaded query={useRead("GetDocument", { document_id: id })}>
        {({ text_id }) => <Redirect to={textUrl(text_id)} replace />}
      </Loaded>
    </Page>
  );
}

export function TextPage({ id }: { id: string }) {
  const [search] = useSearchParams();
  const quote = search.get("quote")?.trim() ?? "";
  const [start, end] = [Number(search.get("start")) || 0, Number(search.get("end")) || 0];
  const sought = useQuery({
    queryKey: ["quote", id, quote],
    queryFn: ({ signal }) => findQuote(id, quote, signal),
    enabled: Boolean(quote),
    meta: { fixed: true },
  });
  const mark = (end > start ? { start, end } : sought.data) ?? undefined;
  const text = useRead(
    "ReadText",
    { text_id: id, ...(mark ? { ...mark, context: CONTEXT } : { end: PIECE }) },
    { enabled: !sought.isLoading },
  );
  if (text.error instanceof ApiError && text.error.kind === "not_found") {
    return (
      <Page title="Source" parent={PARENT}>
        <Empty icon={FileX} title="This text is not stored">
          Its document was removed, the chat that read it was deleted, or it is another user's.
        </Empty>
      </Page>
    );
  }
  const passage = text.data?.passage;
  return (
    <Page title={mark ? "Passage" : "Source"} parent={PARENT} actions={passage && <KeepOrRemove passage={passage} />}>
      <Loaded query={text}>
        {(stored) =>
          stored.passage && (
            <div className={style.reading}>
              <Head passage={stored.passage} marked={Boolean(mark)} />
              {stored.replaced && (
                <Caution>
                  This is the text as it was when it was read.{" "}
                  <Link href={`/research/documents/${stored.passage.document_id}`} className={style.name}>
                    Open the newer one
                  </Link>
                </Caution>
              )}
              <Problem error={sought.error} />
              {sought.data === null && <Caution>This source does not have the exact words “{quote}”.</Caution>}
              <Body key={`${mark?.start} ${mark?.end}`} stored={stored} passage={stored.passage} marked={!!mark} />
              {stored.passage.document_id && <Origins id={stored.passage.document_id} />}
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}

/** For a citation that no gate has placed. Case and spacing do not count. */
async function findQuote(text_id: string, quote: string, signal: AbortSignal): Promise<Stretch | null> {
  const words = quote.split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(words.join("\\s+"), "i");
  for (let from = 0; ; ) {
    const { passage, characters } = await call("ReadText", { text_id, start: from }, signal);
    const found = pattern.exec(passage?.text ?? "");
    if (found) {
      const start = from + Array.from(found.input.slice(0, found.index)).length;
      return { start, end: start + Array.from(found[0]).length };
    }
    if (!passage || passage.end >= characters) return null;
    from = passage.end - LONGEST_QUOTE;
  }
}

function Head({ passage, marked }: { passage: Of<"Passage">; marked: boolean }) {
  return (
    <div className={marked ? style.pinned : style.head}>
      <p className={style.title}>{titleOf(passage)}</p>
      <Byline of={passage}>
        {marked && passage.page > 0 && <span>Page {passage.page}</span>}
        {marked && passage.heading && passage.heading !== passage.work?.title && (
          <span>§ {visible(passage.heading)}</span>
        )}
        <Notices work={passage.work} />
        <LocalBadge of={passage} />
      </Byline>
    </div>
  );
}

function Body({ stored, passage, marked }: { stored: Of<"StoredText">; passage: Of<"Passage">; marked: boolean }) {
  const { before, after, characters } = stored;
  const lead = Array.from(before).length;
  const [first, last] = [passage.start - lead, passage.end + Array.from(after).length];
  const [[earlier, later], setMore] = useState<[Stretch[], Stretch[]]>([[], []]);
  const [from, to] = [earlier[0]?.start ?? first, later.at(-1)?.end ?? last];
  const mark = useRef<HTMLElement>(null);
  useEffect(() => {
    mark.current?.scrollIntoView({ block: "center" });
    // The keyboard follows a link that was pressed, and stays in a message that is being written.
    if (!document.activeElement?.matches("textarea, input")) mark.current?.focus({ preventScroll: true });
  }, []);
  const pieces = (stretches: Stretch[]) =>
    stretches.map((stretch) => <Piece key={stretch.start} text_id={passage.text_id} {...stretch} />);
  return (
    <div className="stack">
      {from > 0 && (
        <Button
          look="quiet"
          onClick={() => setMore([[{ start: Math.max(from - PIECE, 0), end: from }, ...earlier], later])}
        >
          Show earlier text
        </Button>
      )}
      <article className={style.text} aria-label="Text">
        {pieces(earlier)}
        <Marked ref={mark} text={before + passage.text + after} start={lead} end={marked ? passage.end - first : 0} />
        {pieces(later)}
      </article>
      {to < characters && (
        <Button
          look="quiet"
          onClick={() => setMore([earlier, [...later, { start: to, end: Math.min(to + PIECE, characters) }]])}
        >
          Show more ({plural(characters - to, "character")} left)
        </Button>
      )}
    </div>
  );
}

function Piece(request: Stretch & { text_id: string }) {
  return <Loaded query={useRead("ReadText", request, { fixed: true })}>{({ passage }) => passage?.text}</Loaded>;
}

function Origins({ id }: { id: string }) {
  const { data } = useRead("GetDocument", { document_id: id });
  if (!data) return null;
  const origins = data.origins.map(({ origin_id, kind, source_id, origin }) => (
    <div key={origin_id}>
      {KINDS[kind]} {visible(source_id)}
      {origin && <span className="muted"> in {visible(origin)}</span>}
    </div>
  ));
  return (
    <div className={style.foot}>
      <Facts
        facts={[
          ["Came from", origins],
          ["Added", <Time key="" at={data.added_at} />],
        ]}
      />
    </div>
  );
}

function KeepOrRemove({ passage }: { passage: Of<"Passage"> }) {
  const [, go] = useLocation();
  const { document_id, text_id } = passage;
  if (!useMay("member")) return null;
  if (!document_id) {
    return (
      <Action icon={BookPlus} title="Add it to your library" run={() => call("KeepText", { text_id })}>
        Keep
      </Action>
    );
  }
  const ask = {
    title: `Remove ${titleOf(passage)}?`,
    detail: "It leaves your library with all its texts, and citations of it no longer open. Your files are left alone.",
    verb: "Remove",
  };
  async function remove() {
    await call("RemoveDocument", { document_id });
    go(PARENT[0]);
  }
  return <Action icon={Trash2} label="Remove from the library" ask={ask} run={remove} />;
}
