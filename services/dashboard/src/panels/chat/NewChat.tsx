// The start of a chat: where it works, and its first message.
import { ChevronDown, Folder, FolderPlus } from "lucide-react";
import { lazy, Suspense, useEffect, useState } from "react";
import { Link, useSearchParams } from "wouter";
import { useStore } from "zustand";
import { useMay, usePages, useRead } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Page } from "../../ui/Page";
import { Empty, Failed, Loaded, Problem } from "../../ui/States";
import { TrustSkills } from "../skills/TrustSkills";
import { useBesideChat } from "./Chat";
import style from "./Chat.module.css";
import { Composer } from "./Composer";
import { useDraftStore } from "./draft";
import { matches, Picker } from "./Picker";

const AddWorkspace = lazy(() => import("../workspaces/AddWorkspace"));
const Task = lazy(() => import("../workspaces/Task"));

export function NewChat() {
  const [query, setQuery] = useSearchParams();
  const [adding, setAdding] = useState(false);
  const [member, admin] = [useMay("member"), useMay("admin")];
  const identity = useRead("GetIdentity", {});
  const known = usePages("ListWorkspaces", { limit: 500 }, (page) => page.workspaces);
  const recent = useRead("ListSessions", { limit: 1 }, { enabled: !query.get("workspace") });
  const { data: workspaces = [], hasNextPage, isFetching, isError, fetchNextPage } = known;
  useEffect(() => {
    if (hasNextPage && !isFetching && !isError) void fetchNextPage();
  }, [hasNextPage, isFetching, isError, fetchNextPage]);
  // Once made, the guess stays, so that a run elsewhere does not move a message that is being written.
  const [guess, setGuess] = useState("");
  // A research chat may have no workspace.
  const lastUsed = recent.data?.sessions.find((session) => session.workspace_id);
  const likely = recent.isFetchedAfterMount || recent.data ? (lastUsed ?? workspaces[0]) : undefined;
  if (!guess && likely && !recent.isFetching) setGuess(likely.workspace_id);
  const wanted = query.get("workspace") ?? guess;
  const workspace = workspaces.find((each) => each.workspace_id === wanted);
  const workspaceId = workspace?.workspace_id ?? "";
  const choose = (id: string) => setQuery({ workspace: id }, { replace: true });
  useBesideChat("", workspaceId);
  useOfferedPrompt();

  const useOptions = (search: string) => ({
    options: workspaces
      .filter(({ name, path, url }) => matches(url ? `${name} ${url}` : path, search))
      .map(({ workspace_id: id, name, path, url }) => ({
        id,
        name,
        hint: url || path,
        chosen: id === wanted,
        choose: () => choose(id),
      })),
    error: null,
  });
  const button = (
    <Button icon={Folder} aria-label={`Workspace: ${workspace?.name ?? "choose one"}`} title={workspace?.path}>
      <span className="clip">{workspace?.name ?? "Choose one"}</span>
      <ChevronDown />
    </Button>
  );
  if (!member) {
    return (
      <Page title="Chat">
        <Loaded query={identity}>
          {() => (
            <Empty title="Your role can read chats, and cannot start one">
              <Link href="/shared">See what is shared with you</Link>
            </Empty>
          )}
        </Loaded>
      </Page>
    );
  }
  return (
    <Page title="Chat" fill>
      <div className={style.chat}>
        <div className={style.start}>
          <h2>What shall we work on?</h2>
          <div className={style.place}>
            {workspaces.length > 0 && <Picker label="Workspaces" button={button} useOptions={useOptions} />}
            {known.data && (
              <Button look={workspaces.length ? "quiet" : "primary"} icon={FolderPlus} onClick={() => setAdding(true)}>
                Add a workspace
              </Button>
            )}
          </div>
          {known.error && <Failed error={known.error} retry={known.refetch} />}
          {known.data?.length === 0 && (
            <p className={style.centred}>
              A chat works in a project's folder.{" "}
              {admin ? (
                <>
                  Add one, or run <code>terret open</code> in it.
                </>
              ) : (
                "Add one from a git URL, or begin with an empty one."
              )}
            </p>
          )}
          {known.data && wanted && !workspace && !isFetching && !hasNextPage && (
            <Problem error="There is no such workspace." />
          )}
          <Suspense>{workspace?.unready && <Task workspaceId={workspace.workspace_id} />}</Suspense>
          <NoModel />
          {workspace && !workspace.unready && <TrustSkills workspaceId={workspaceId} />}
          <Composer workspaceId={workspaceId} />
        </div>
      </div>
      {adding && (
        <Suspense>
          <AddWorkspace
            onClose={() => setAdding(false)}
            onAdded={async ({ workspace_id }) => {
              await known.refetch();
              choose(workspace_id);
              setAdding(false);
            }}
          />
        </Suspense>
      )}
    </Page>
  );
}

/** A link may bring a `prompt`. It is added to the draft, and never sent by itself. */
function useOfferedPrompt() {
  const [query, setQuery] = useSearchParams();
  const draft = useDraftStore("");
  useEffect(() => {
    const prompt = query.get("prompt");
    if (!prompt) return;
    draft.setState(({ text }) => ({ text: text.includes(prompt) ? text : `${text}\n\n${prompt}`.trim() }));
    setQuery(
      [...query].filter(([name]) => name !== "prompt"),
      { replace: true },
    );
  }, [query, setQuery, draft]);
}

function NoModel() {
  const localOnly = useStore(useDraftStore(""), (draft) => draft.localOnly);
  const { data } = useRead("ListModels", { local_only: localOnly, cached: true });
  if (!data || data.models.length) return null;
  return (
    <div className={style.noModel}>
      <p>
        <strong>There is no {data.local_only && "local "}model to answer you.</strong>{" "}
        {data.barred ? "An admin has allowed none of the" : "Add a provider under"} <Link href="/models">Models</Link>.
      </p>
      {data.problems.map(({ provider, problem }) => (
        <p key={provider}>
          {provider}: {problem}
        </p>
      ))}
    </div>
  );
}
