import { FolderGit2, FolderX, GitBranch, KeyRound, MessageSquarePlus, Plus, RefreshCw, Trash2 } from "lucide-react";
import { use, useEffect, useRef, useState } from "react";
import { Link, Redirect, Route, Switch, useLocation, useSearchParams } from "wouter";
import { call, type Of } from "../../api/client";
import { SharedBy, useMay, usePages, useRead } from "../../api/queries";
import { useBeside } from "../../shell/layout";
import { Action, Button, LinkButton } from "../../ui/Button";
import { count, plural, visible } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import { Frame, Page } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import { ShareButton } from "../shared/ShareButton";
import AddWorkspace from "./AddWorkspace";
import { Check } from "./Check";
import { Credentials } from "./Credentials";
import { readAgain, useFollowDisk } from "./disk";
import { Files } from "./Files";
import { Git } from "./Git";
import { Log } from "./Log";
import { workspaceUrl } from "./links";
import { CheckStatus } from "./marks";
import Task, { TaskBadge } from "./Task";
import style from "./View.module.css";

const VIEWS = {
  files: { title: "Files", Content: Files, fill: true },
  git: { title: "Git", Content: Git, fill: false },
  changes: { title: "Changes", Content: Log, fill: true },
  check: { title: "Check", Content: Check, fill: false },
};

export default function View() {
  const { docked } = use(Frame);
  const beside = useBeside(({ workspaceId }) => (docked ? workspaceId : ""));
  const [, navigate] = useLocation();
  const [search] = useSearchParams();
  // In the dock it goes along when the chat moves to another workspace.
  const before = useRef(beside);
  useEffect(() => {
    if (beside && before.current && beside !== before.current) navigate(workspaceUrl(beside, "files"));
    before.current = beside || before.current;
  }, [beside, navigate]);
  return (
    <Switch>
      <Route path="/workspaces/credentials" component={Credentials} />
      <Route path="/workspaces/:id/:view?">
        {({ id, view = "" }) =>
          Object.hasOwn(VIEWS, view) ? (
            <Workspace key={id} id={id} view={view as keyof typeof VIEWS} />
          ) : (
            <Redirect to={workspaceUrl(id, "files")} replace />
          )
        }
      </Route>
      <Route>{beside && !search.has("all") ? <Redirect to={workspaceUrl(beside, "files")} /> : <List />}</Route>
    </Switch>
  );
}

const COLUMNS: Column<Of<"WorkspaceSummary">>[] = [
  {
    name: "Workspace",
    kind: "main",
    cell: ({ workspace_id, name, path, gone, managed, url, task }) => (
      <>
        <span className="row">
          <Link href={workspaceUrl(workspace_id, "files")} className="clip">
            {visible(name)}
          </Link>
          {gone && <Badge tone="warn">Folder gone</Badge>}
          <TaskBadge task={task} />
        </span>
        <div className="clip muted">{visible(managed ? url || "Began empty" : path)}</div>
      </>
    ),
  },
  {
    name: "Branch",
    minor: true,
    cell: ({ branch }) =>
      branch && (
        <span className={`row ${style.branch}`}>
          <GitBranch className="muted" />
          <span className="clip">{visible(branch)}</span>
        </span>
      ),
  },
  {
    name: "Last check",
    cell: ({ check_status }) =>
      !check_status ? <span className="muted">None</span> : <CheckStatus status={check_status} />,
  },
  { name: "Sessions", kind: "number", minor: true, cell: ({ sessions }) => count(sessions) },
  { name: "Last run", minor: true, cell: ({ last_run_at }) => <Time at={last_run_at} /> },
];

function List() {
  const query = usePages("SummarizeWorkspaces", {}, (page) => page.workspaces);
  const [adding, setAdding] = useState(false);
  const [, navigate] = useLocation();
  const member = useMay("member");
  const add = member && (
    <>
      <LinkButton icon={KeyRound} label="Git credentials" href="/workspaces/credentials" />
      <Button icon={Plus} onClick={() => setAdding(true)}>
        Add workspace
      </Button>
    </>
  );
  const empty = (
    <Empty icon={FolderGit2} title="No workspaces yet">
      A workspace is a project’s folder, which runs work in. {member && "Add one to begin."}
    </Empty>
  );
  return (
    <Page title="Workspaces" actions={add}>
      <Loaded query={query} empty={empty}>
        {(rows) => <Table label="Workspaces" rows={rows} rowKey={(row) => row.workspace_id} columns={COLUMNS} />}
      </Loaded>
      <More query={query} />
      {adding && (
        <AddWorkspace
          onClose={() => setAdding(false)}
          onAdded={({ workspace_id }) => navigate(workspaceUrl(workspace_id, "files"))}
        />
      )}
    </Page>
  );
}

function Workspace({ id, view }: { id: string; view: keyof typeof VIEWS }) {
  const { docked } = use(Frame);
  const query = useRead("GetWorkspace", { workspace_id: id });
  const workspace = query.data;
  const owner = workspace?.shared_by ?? "";
  const member = useMay("member") && !owner;
  useFollowDisk(id, workspace);
  const [, navigate] = useLocation();
  const { Content, fill } = VIEWS[view];
  // The log and old checks outlast the folder.
  const gone = workspace?.gone && (view === "files" || view === "git");
  if (owner && view === "changes") return <Redirect to={workspaceUrl(id, "files")} replace />;
  const views = Object.entries(VIEWS).filter(([name]) => !owner || name !== "changes");
  const page = (
    <Page
      title={workspace ? visible(workspace.name) : "Workspace"}
      parent={owner ? ["/shared", "Shared"] : [docked ? "/workspaces?all=1" : "/workspaces", "Workspaces"]}
      tabs={
        workspace?.unready ? undefined : workspace && views.map(([name, { title }]) => [workspaceUrl(id, name), title])
      }
      fill={workspace && fill && !gone && !workspace.unready}
      actions={
        workspace && (
          <>
            <ShareButton kind="workspace" id={id} />
            <Action icon={RefreshCw} label="Read the folder again" run={() => readAgain(id)} />
            {member && !docked && !workspace.gone && !workspace.unready && (
              <LinkButton icon={MessageSquarePlus} label="Start a chat here" href={`/chat?workspace=${id}`} />
            )}
            {member && !docked && (
              <Action
                icon={Trash2}
                label="Remove the workspace"
                ask={{
                  title: `Remove ${visible(workspace.name)}?`,
                  detail: `This deletes its ${plural(workspace.sessions, "session")}, ${workspace.managed ? "and its files, pushed or not" : "but not its folder"}.`,
                  verb: "Remove",
                }}
                run={() => call("RemoveWorkspace", { workspace_id: id }).then(() => navigate("/workspaces"))}
              />
            )}
          </>
        )
      }
    >
      <Loaded query={query}>
        {({ path, unready }) =>
          unready ? (
            <Task workspaceId={id} />
          ) : gone ? (
            <Empty icon={FolderX} title="This folder is gone">
              <span>
                <code>{visible(path)}</code> has been moved or deleted. Put it back, or add its new place as a
                workspace.
              </span>
            </Empty>
          ) : (
            <Content workspaceId={id} />
          )
        }
      </Loaded>
    </Page>
  );
  return <SharedBy value={owner}>{page}</SharedBy>;
}
