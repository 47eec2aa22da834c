// What others have shared with the user, and what the user has shared.
import { Lock, SearchX, Share2 } from "lucide-react";
import { useState } from "react";
import { Link, useLocation, useSearchParams } from "wouter";
import type { Of } from "../../api/client";
import { usePages } from "../../api/queries";
import { SearchBox } from "../../ui/Form";
import { visible, words } from "../../ui/format";
import { Time } from "../../ui/Marks";
import { Page } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import { KINDS, type Kind } from "./kinds";

type Shared = Of<"Shared">;

const BY_ME = "/shared/by-me";

function Title({ shared: { kind, id, title, local_only } }: { shared: Shared }) {
  const { icon: Icon, name, path } = KINDS[kind as Kind];
  return (
    <span className="row">
      <Icon className="muted" role="img" aria-label={words(name)} />
      <Link href={`${path}/${id}`} className="clip">
        {visible(title.replace(/\s+/g, " ")) || `A ${name}`}
      </Link>
      {local_only && <Lock className="muted" role="img" aria-label="Local only" />}
    </span>
  );
}

function readersOf({ readers }: Shared): string {
  const [first, ...rest] = [...(readers?.team ? ["The whole team"] : []), ...(readers?.users ?? [])];
  return rest.length ? `${first} and ${rest.length} more` : (first ?? "");
}

export default function View() {
  const by_me = useLocation()[0] === BY_ME;
  const [url, setUrl] = useSearchParams();
  const [search, setSearch] = useState(url.get("search") ?? "");
  const query = usePages("ListShared", { by_me, search }, (page) => page.shared, { keep: !!search });
  const columns: Column<Shared>[] = [
    { name: "Title", kind: "main", cell: (shared) => <Title shared={shared} /> },
    { name: "Kind", minor: true, cell: ({ kind }) => words(KINDS[kind as Kind].name) },
    by_me ? { name: "With", cell: readersOf } : { name: "Owner", cell: ({ owner }) => owner },
    { name: "Shared", minor: true, cell: ({ shared_at }) => <Time at={shared_at} /> },
  ];
  const empty = search ? (
    <Empty icon={SearchX} title="No title or owner matches">
      <Link href={`/runs?${new URLSearchParams({ whose: "shared", search })}`}>Search inside the shared runs</Link>
    </Empty>
  ) : (
    <Empty icon={Share2} title={by_me ? "You have shared nothing" : "Nothing is shared with you yet"}>
      Chats, runs, workspaces, skills and memories are private until their owner shares them, with the Share button on
      their page.
    </Empty>
  );
  return (
    <Page
      title="Shared"
      tabs={[
        ["/shared", "Shared with me"],
        [BY_ME, "Shared by me"],
      ]}
    >
      <div className="stack">
        <SearchBox
          label="Search titles and owners"
          maxLength={200}
          value={search}
          onChange={({ target: { value } }) => {
            setSearch(value);
            setUrl(value ? { search: value } : {}, { replace: true });
          }}
        />
        <Loaded query={query} empty={empty}>
          {(rows) => <Table label="What is shared" rows={rows} rowKey={({ id }) => id} columns={columns} />}
        </Loaded>
        <More query={query} />
      </div>
    </Page>
  );
}
