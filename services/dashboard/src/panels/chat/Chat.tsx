// One session: its transcript, and the composer under it.
import { Folder, MessageSquareOff } from "lucide-react";
import { use, useEffect, useState } from "react";
import { ApiError } from "../../api/client";
import { useLive } from "../../api/live";
import { SharedBy, useMay, useRead } from "../../api/queries";
import { useBeside } from "../../shell/layout";
import { LinkButton } from "../../ui/Button";
import { visible } from "../../ui/format";
import { Page } from "../../ui/Page";
import { Empty, Failed, Loading } from "../../ui/States";
import { ShareButton } from "../shared/ShareButton";
import { TrustSkills } from "../skills/TrustSkills";
import style from "./Chat.module.css";
import { Composer } from "./Composer";
import { Log, OpenLog, useLog } from "./log";
import { BesideLink } from "./parts";
import { SessionMenu } from "./SessionMenu";
import { Status } from "./Status";
import { Transcript } from "./Transcript";

const WAITS = {
  approval: "Waiting for your approval.",
  answer: "Waiting for your answer.",
  pause: "Paused.",
  child: "A child agent waits for you.",
};

export function Chat({ sessionId }: { sessionId: string }) {
  const [log] = useState(() => new Log(sessionId));
  useEffect(() => () => log.close(), [log]);
  return (
    <OpenLog value={log}>
      <Session />
    </OpenLog>
  );
}

function Session() {
  const log = use(OpenLog);
  const { sessionId } = log;
  const { data: session, error, refetch, dataUpdatedAt } = useRead("GetSession", { session_id: sessionId });
  const latest = useLog((state) => state.latest);
  const owner = (session ?? latest)?.shared_by ?? "";
  const may = useMay("member") && !owner;
  const workspaceId = (session ?? latest)?.workspace_id ?? "";
  const folder = (session ?? latest)?.workspace;
  const parent = useRead(
    "GetRun",
    { run_id: latest?.parent_run_id ?? "" },
    { enabled: !!latest?.parent_run_id && !owner, fixed: true },
  ).data;
  const task = !owner && latest?.task_id ? ([`/tasks/${latest.task_id}`, "Task"] as const) : undefined;
  const above = parent ? ([`/chat/${parent.session_id}`, "Parent"] as const) : task;
  useNewRuns(session?.last_run_id ?? "", dataUpdatedAt);
  useBesideChat(sessionId, owner ? "" : workspaceId);
  if (error instanceof ApiError && error.kind === "not_found") {
    return (
      <Page title="Chat">
        <Empty icon={MessageSquareOff} title="There is no such chat">
          It may have been deleted, or is not shared with you.
          <LinkButton href="/chat">Start a new chat</LinkButton>
        </Empty>
      </Page>
    );
  }
  const actions = (
    <>
      {folder && !owner && (
        <BesideLink href={`/workspaces/${workspaceId}`} className={style.folder} title={folder}>
          <Folder />
          <span className="clip">{folder.split("/").at(-1)}</span>
        </BesideLink>
      )}
      {session && <ShareButton kind="session" id={sessionId} />}
      {session && <SessionMenu session={session} />}
    </>
  );
  return (
    <SharedBy value={owner}>
      <Page title={visible(latest?.label ?? "") || (session?.title ?? "Chat")} parent={above} actions={actions} fill>
        <div className={style.chat}>
          <Body />
          <div className={style.foot}>
            {error && !session && <Failed error={error} retry={refetch} />}
            {may && workspaceId && <TrustSkills workspaceId={workspaceId} />}
            {session ? <Status session={session} /> : <div className={style.status} />}
            {may && <Composer workspaceId={workspaceId} localOnly={session?.local_only || latest?.local_only} />}
            {owner && (
              <p className={style.centred}>This is {owner}'s chat. You can read along, and cannot write in it.</p>
            )}
          </div>
        </div>
      </Page>
    </SharedBy>
  );
}

function Body() {
  const log = use(OpenLog);
  const rows = useLog((state) => state.rows);
  const error = useLog((state) => state.error);
  return (
    <>
      {rows ? <Transcript rows={rows} /> : <div className={style.middle}>{!error && <Loading />}</div>}
      {error && (
        <div className={style.foot}>
          <Failed error={error} retry={() => log.catchUp()} />
        </div>
      )}
      <News />
    </>
  );
}

/** Tells a screen reader how the run stands. Rows come and go with scrolling, so they cannot do that. */
function News() {
  const owner = use(SharedBy);
  const news = useLog(({ rows, busy, waitsFor }) => {
    const last = rows?.at(-1);
    if (waitsFor) return owner ? `Waiting for ${owner}.` : WAITS[waitsFor];
    return busy ? "Working." : last?.kind === "end" ? `Run ${last.finished.status}.` : "";
  });
  return (
    <span className="unseen" role="status">
      {news}
    </span>
  );
}

/** Reads the log at first, and again when a run has begun, from any client. */
function useNewRuns(lastRunId: string, answeredAt: number) {
  const log = use(OpenLog);
  const heardOf = useLive(({ runs }) => runs.find((run) => run.session_id === log.sessionId)?.run_id ?? "");
  const connected = useLive(({ connection }) => connection === "live");
  const newest = heardOf > lastRunId ? heardOf : lastRunId;
  const behind = useLog(({ rows, runs, busy }) => (!rows ? "all" : !busy && newest && !runs.has(newest) && newest));
  // A read that failed is tried again once Terret is back.
  useEffect(() => {
    if (behind) void log.catchUp();
  }, [log, behind, connected]);
  useEffect(() => {
    if (answeredAt && log.store.getState().error) void log.catchUp();
  }, [log, answeredAt]);
}

export function useBesideChat(sessionId: string, workspaceId: string) {
  useEffect(() => {
    useBeside.setState({ sessionId, workspaceId });
    return () => useBeside.setState({ sessionId: "", workspaceId: "" });
  }, [sessionId, workspaceId]);
}
