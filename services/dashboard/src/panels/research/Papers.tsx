// A search of the scholarly indexes.
import { useInfiniteQuery } from "@tanstack/react-query";
import { BookPlus, Check, GraduationCap, SearchX } from "lucide-react";
import { call, type Of } from "../../api/client";
import { useChange, useMay } from "../../api/queries";
import { Button, LinkButton } from "../../ui/Button";
import { Empty, Loaded, More, Problem } from "../../ui/States";
import { indexName } from "./names";
import { Caution, Item, List, SearchForm, useQueryText } from "./parts";
import style from "./Research.module.css";
import { Statuses } from "./Statuses";
import { Byline, Notices, Outside, titleOf } from "./Work";

export function Papers() {
  const query = useQueryText();
  return (
    <div className="stack">
      <SearchForm label="Search papers" />
      {query ? (
        <Found query={query} />
      ) : (
        <Empty icon={GraduationCap} title="Search the scholarly indexes">
          Your words go to those of OpenAlex, Crossref, Semantic Scholar and arXiv that are turned on.
        </Empty>
      )}
    </div>
  );
}

function Found({ query }: { query: string }) {
  const search = useInfiniteQuery({
    queryKey: ["SearchPapers", query, "pages"],
    queryFn: ({ pageParam, signal }) => call("SearchPapers", { query, cursor: pageParam }, signal),
    initialPageParam: "",
    getNextPageParam: (page) => page.next_cursor || null,
    // News of a run is no reason to ask the indexes again.
    meta: { fixed: true },
  });
  return (
    <Loaded query={search}>
      {({ pages }) => {
        const found = pages.flatMap((page) => page.found);
        const statuses = pages.at(-1)?.statuses ?? [];
        const down = statuses.some(({ state }) => state === "unavailable");
        const answered = pages.some((page) => page.statuses.some(({ state }) => state === "answered"));
        return (
          <>
            <Statuses statuses={statuses} />
            {(down || !answered) && (
              <Caution>
                {answered
                  ? "Not every index answered, so papers may be missing."
                  : "No index was searched, so this says nothing of what has been published."}{" "}
                <button type="button" className={style.name} onClick={() => search.refetch()}>
                  {search.isRefetching ? "Asking…" : "Ask again"}
                </button>
              </Caution>
            )}
            {!found.length && answered && !down && <Empty icon={SearchX} title="The indexes found nothing" />}
            {found.length > 0 && (
              <List label="Papers">
                {found.map((paper, place) => (
                  <Paper key={`${query} ${place} ${titleOf(paper)}`} paper={paper} />
                ))}
              </List>
            )}
            <More query={search} />
          </>
        );
      }}
    </Loaded>
  );
}

function Paper({ paper }: { paper: Of<"FoundSource"> }) {
  const { work, indexes, open_access_url, notices_checked } = paper;
  const id = work?.doi || work?.arxiv_id;
  const aside = useMay("member") && id && <Keep id={id} title={titleOf(paper)} />;
  return (
    <Item name={titleOf(paper)} marks={<Notices work={work} />} aside={aside}>
      <Byline of={paper}>
        {open_access_url && <Outside href={open_access_url}>Free copy</Outside>}
        {!notices_checked && !work?.notices.length && <span>Not checked for retraction</span>}
        <span>From {indexes.map(indexName).join(", ")}</span>
      </Byline>
      {work?.abstract && <p className={style.excerpt}>{work.abstract}</p>}
    </Item>
  );
}

function Keep({ id, title }: { id: string; title: string }) {
  const add = useChange("AddSource");
  if (add.data) {
    return (
      <LinkButton look="quiet" icon={Check} href={`/research/documents/${add.data.document_id}`}>
        In the library
      </LinkButton>
    );
  }
  return (
    <>
      <Button
        icon={BookPlus}
        aria-label={`Keep ${title}`}
        busy={add.isPending}
        onClick={() => add.mutate({ source: id })}
      >
        Keep
      </Button>
      <Problem error={add.error} />
    </>
  );
}
