// Work that has not reached its workspace: files that conflict, and the clones that hold it.
import { useInfiniteQuery } from "@tanstack/react-query";
import { GitMerge } from "lucide-react";
import { Link, useLocation } from "wouter";
import { call, type Of } from "../../api/client";
import { useMay, usePages, useRead } from "../../api/queries";
import { useWorkspace } from "../../shell/layout";
import { Action } from "../../ui/Button";
import { Changes, FileBox, FileDiff } from "../../ui/Diff";
import { plural, visible } from "../../ui/format";
import { Status, Time } from "../../ui/Marks";
import { Page, Section } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import { toast } from "../../ui/Toasts";
import { lastName } from "../runs/wording";
import { Tab, WorkspaceFilter } from "./Tab";
import style from "./Tasks.module.css";

export const CONFLICTS = ["/tasks/conflicts", "Conflicts"] as const;

const CONFLICT_COLUMNS: Column<Of<"MergeConflict">>[] = [
  {
    name: "File",
    kind: "main",
    cell: (it) => <Link href={`/tasks/conflicts/${it.conflict_id}`}>{visible(it.path)}</Link>,
  },
  { name: "Work", minor: true, cell: (it) => <span className={style.short}>{visible(it.label)}</span> },
  {
    name: "Left to",
    cell: (it) => <Status tone={it.agent_at_work ? "accent" : "warn"}>{it.agent_at_work ? "Its agent" : "You"}</Status>,
  },
  { name: "Since", minor: true, cell: (it) => <Time at={it.created_at} /> },
];

const CLONE_COLUMNS: Column<Of<"WorkspaceClone">>[] = [
  { name: "Work", kind: "main", cell: (it) => <Link href={`/tasks/clones/${it.clone_id}`}>{visible(it.label)}</Link> },
  { name: "Workspace", minor: true, cell: (it) => visible(lastName(it.workspace)) },
  { name: "Kept until", cell: (it) => (it.kept ? <Time at={it.expires_at} /> : "In use") },
];

const DISCARDING = { title: "Discard this work?", detail: "What is not merged is lost.", verb: "Discard" };

export function ConflictTable({ conflicts }: { conflicts: Of<"MergeConflict">[] }) {
  return (
    <Table label="Conflicting files" rows={conflicts} rowKey={(it) => it.conflict_id} columns={CONFLICT_COLUMNS} />
  );
}

export function Conflicts() {
  const scope = { workspace_id: useWorkspace(), limit: 100 };
  const conflicts = usePages("ListConflicts", scope, (page) => page.conflicts);
  const clones = usePages("ListClones", scope, (page) => page.clones);
  const empty = (
    <Empty icon={GitMerge} title="Nothing conflicts">
      A file shows here when an agent and someone else have changed the same lines.
    </Empty>
  );
  return (
    <Tab>
      <div className="stack">
        <div className={style.filters}>
          <WorkspaceFilter />
        </div>
        <Loaded query={conflicts} empty={empty}>
          {(found) => <ConflictTable conflicts={found} />}
        </Loaded>
        <More query={conflicts} />
      </div>
      {clones.data?.length !== 0 && (
        <Section title="Clones" note="Each holds work that is not merged yet.">
          <Loaded query={clones}>
            {(found) => <Table label="Clones" rows={found} rowKey={(it) => it.clone_id} columns={CLONE_COLUMNS} />}
          </Loaded>
          <More query={clones} />
        </Section>
      )}
    </Tab>
  );
}

export function tellOfMerge({ clone_id, status, files, conflicts, notes }: Of<"CloneMerge">) {
  const left = conflicts.length ? `Still to resolve: ${conflicts.join(", ")}.` : "Resolved. Its task goes on.";
  const text = [status === "merged" ? `Merged ${plural(files.length, "file")}.` : left, ...notes].join(" ");
  toast({ topic: `${clone_id} ${text}`, text: visible(text) });
}

export function ClonePage({ cloneId: clone_id }: { cloneId: string }) {
  const [, go] = useLocation();
  const may = useMay("member");
  const clone = useRead("ListClones", { limit: 500 }).data?.clones.find((it) => it.clone_id === clone_id);
  const diff = useInfiniteQuery({
    queryKey: ["a clone's diff", clone_id],
    queryFn: ({ pageParam: offset, signal }) => call("GetCloneDiff", { clone_id, offset }, signal),
    initialPageParam: 0,
    getNextPageParam: (page) => page.next_offset || null,
    select: ({ pages }) => pages.flatMap((page) => page.files),
    // Each reading walks the clone, which is too much for every piece of news.
    meta: { fixed: true },
    gcTime: 0,
  });
  const back = () => go(CONFLICTS[0]);
  return (
    <Page title={clone ? visible(clone.label) : "Clone"} parent={CONFLICTS}>
      <div className="stack">
        {clone?.kept && may && (
          <div className="row wrap">
            <Action icon={GitMerge} run={() => call("MergeClone", { clone_id }).then(tellOfMerge).then(back)}>
              Merge without a check
            </Action>
            <Action ask={DISCARDING} run={() => call("DiscardClone", { clone_id }).then(back)}>
              Discard
            </Action>
          </div>
        )}
        <Loaded query={diff} empty={<Empty title="It has no changes that are not merged" />}>
          {(files) =>
            files.map((file, place) => (
              <FileBox
                key={`${place} ${file.path}`}
                path={file.path}
                marks={<Changes added={file.added_lines} removed={file.removed_lines} />}
                startOpen={place < 10}
              >
                <FileDiff {...file} />
              </FileBox>
            ))
          }
        </Loaded>
        <More query={diff} />
      </div>
    </Page>
  );
}
