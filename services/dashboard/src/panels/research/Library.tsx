import { Library as Books, SearchX } from "lucide-react";
import type { Of } from "../../api/client";
import { usePages, useRead } from "../../api/queries";
import { plural, visible } from "../../ui/format";
import { Ticks, Time } from "../../ui/Marks";
import { Empty, Loaded, More } from "../../ui/States";
import { textUrl } from "./links";
import { Caution, Item, List, SearchForm, useQueryText } from "./parts";
import style from "./Research.module.css";
import { Unread } from "./Unread";
import { Byline, KINDS, LocalBadge, Notices, titleOf } from "./Work";

const FOUND = 20;
const NAMED = 5;

export function Library() {
  const query = useQueryText();
  return (
    <div className="stack">
      <SearchForm label="Search the library" />
      {query ? <Found query={query} /> : <Documents />}
    </div>
  );
}

function Documents() {
  const documents = usePages("ListDocuments", {}, (page) => page.documents);
  const state = useRead("GetLibrary", {}).data;
  const empty = (
    <Empty icon={Books} title="Your library is empty">
      Add Markdown, text, HTML and PDF files, or a paper by its DOI. Models search it, and cite what they find.
    </Empty>
  );
  return (
    <>
      {state?.problem && (
        <Caution>
          <Ticks text={state.problem} />
        </Caution>
      )}
      <Unread />
      {!!state?.documents && (
        <p className="muted">
          {plural(state.documents, "document")}, {plural(state.passages, "passage")}
          {state.waiting_passages > 0 && `, of which ${state.waiting_passages} are found only by keyword so far`}
        </p>
      )}
      <Loaded query={documents} empty={empty}>
        {(documents) => <DocumentList label="Documents" documents={documents} />}
      </Loaded>
      <More query={documents} />
    </>
  );
}

function DocumentList({ label, documents }: { label: string; documents: Of<"Document">[] }) {
  return (
    <List label={label}>
      {documents.map((document) => (
        <Item
          key={document.document_id}
          name={titleOf(document)}
          href={textUrl(document.text_id)}
          marks={
            <>
              <Notices work={document.work} />
              <LocalBadge of={document} />
            </>
          }
          aside={
            <>
              <span>{KINDS[document.kind]}</span>
              <Time at={document.added_at} />
            </>
          }
        >
          <Byline of={document} />
        </Item>
      ))}
    </List>
  );
}

function Found({ query }: { query: string }) {
  const found = useRead("SearchLibrary", { query, limit: FOUND });
  const named = useRead("ListDocuments", { search: query, limit: NAMED }).data;
  return (
    <Loaded query={found}>
      {({ hits, problem }) => {
        const others = named?.documents.filter((it) => !hits.some((hit) => hit.document_id === it.document_id)) ?? [];
        return (
          <>
            {problem && (
              <Caution>
                <Ticks text={problem} />
              </Caution>
            )}
            {!hits.length && !others.length && !problem && (
              <Empty icon={SearchX} title="Nothing in your library matches" />
            )}
            {others.length > 0 && (
              <>
                <p className="muted">Documents with these words in their title, authors or path</p>
                <DocumentList label="Documents" documents={others} />
              </>
            )}
            {hits.length > 0 && (
              <>
                <p className="muted" role="status">
                  The {hits.length > 1 ? `${hits.length} nearest passages, best first` : "nearest passage"}
                </p>
                <List label="Passages">
                  {hits.map((hit) => (
                    <Hit key={`${hit.text_id} ${hit.start}`} hit={hit} />
                  ))}
                </List>
              </>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Hit({ hit }: { hit: Of<"Passage"> }) {
  const { text_id, start, end, page, heading, work } = hit;
  const marks = (
    <>
      <Notices work={work} />
      <LocalBadge of={hit} />
    </>
  );
  return (
    <Item name={titleOf(hit)} href={textUrl(text_id, { start, end })} marks={marks}>
      <Byline of={hit}>
        {page > 0 && <span>Page {page}</span>}
        {heading && heading !== work?.title && <span>§ {visible(heading)}</span>}
      </Byline>
      <p className={style.excerpt}>{hit.text}</p>
    </Item>
  );
}
