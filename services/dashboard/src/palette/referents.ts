// The things that an argument can name: how to list them, where each is shown, and which the open page is about.
import { useQuery } from "@tanstack/react-query";
import { useLocation, useSearchParams } from "wouter";
import { call } from "../api/client";
import { useRead } from "../api/queries";
import { useBeside } from "../shell/layout";
import { words } from "../ui/format";

export interface Option {
  value: string;
  name: string;
  note?: string;
}

/** What the rest of the form narrows a list to. */
export interface Scope {
  workspace_id: string;
  session_id: string;
}

export const LISTED = 200;
const limit = LISTED;
const option = (value: string, name: string, note?: string): Option => ({ value, name: name || value, note });

const LISTS = {
  workspace: async () =>
    (await call("ListWorkspaces", { limit })).workspaces.map((it) => option(it.workspace_id, it.name, it.path)),
  session: async ({ workspace_id }) =>
    (await call("ListSessions", { limit, workspace_id })).sessions.map((it) =>
      option(it.session_id, it.title, it.workspace.split("/").at(-1)),
    ),
  run: async (scope) =>
    (await call("ListRuns", { limit, ...scope })).runs.map((it) =>
      option(it.run_id, it.prompt.slice(0, 200), words(it.status)),
    ),
  step: async (scope) =>
    (scope.workspace_id ? (await call("ListOperations", { limit, ...scope })).operations : [])
      .filter((it) => it.kind === "step")
      .map((it) => option(it.operation_id, it.summary, it.undone ? "Undone" : "")),
  approval: async () =>
    (await call("ListApprovals", { limit, all: true })).approvals.map((it) =>
      option(it.approval_id, it.intent?.summary ?? it.reason, words(it.status)),
    ),
  rule: async () => (await call("ListRules", { limit })).rules.map((it) => option(it.rule_id, it.text)),
  model: async () =>
    (await call("ListModels", {})).models.map((it) => option(it.name, it.name, it.local ? "Local" : "Cloud")),
  provider: async () => (await call("ListModels", {})).providers.map((it) => option(it.name, it.name, it.address)),
  import: async () => (await call("ListOutcomes", {})).imports.map((it) => option(it.import_id, it.name)),
  skill: async ({ workspace_id }) =>
    (await call("ListSkills", { limit, workspace_id })).skills.map((it) =>
      option(it.skill_id, it.name, words(it.scope)),
    ),
  skill_name: async ({ workspace_id }) =>
    (await call("ListSkills", { limit, workspace_id, status: "active" })).skills.map((it) =>
      option(it.name, it.name, it.description),
    ),
  candidate: async () =>
    (await call("ListCandidates", { limit, all: true })).candidates.map((it) =>
      option(it.candidate_id, it.name || it.steps.join(", "), words(it.state)),
    ),
  edition: async () =>
    (await call("ListEditions", { limit })).editions.map((it) =>
      option(it.edition_id, it.front?.title ?? "", words(it.kind)),
    ),
  feed: async () => (await call("ListFeeds", { limit })).feeds.map((it) => option(it.feed_id, it.title, it.url)),
  feed_item: async () =>
    (await call("ListFeedItems", { limit })).items.map((it) => option(it.item_id, it.work?.title ?? "")),
  report: async () => (await call("ListReports", { limit })).reports.map((it) => option(it.report_id, it.title)),
  memory: async ({ workspace_id }) =>
    (await call("ListMemories", { limit, workspace_id })).memories.map((it) =>
      option(it.memory_id, it.text.slice(0, 200), words(it.kind)),
    ),
  task: async ({ workspace_id }) =>
    (await call("ListTasks", { limit, workspace_id })).tasks.map((it) =>
      option(it.task_id, it.name || it.prompt, words(it.status)),
    ),
  trial: async () =>
    (await call("ListTrials", { limit })).trials.map((it) => option(it.trial_id, it.name, words(it.verdict))),
} satisfies Record<string, (scope: Scope) => Promise<Option[]>>;

export type Referent = keyof typeof LISTS;

export function useOptions(referent: Referent, scope: Scope, enabled: boolean) {
  const narrowed = {
    workspace_id: referent !== "workspace" && isId(scope.workspace_id) ? scope.workspace_id : "",
    session_id: (referent === "run" || referent === "step") && isId(scope.session_id) ? scope.session_id : "",
  };
  return useQuery({ queryKey: ["options", referent, narrowed], queryFn: () => LISTS[referent](narrowed), enabled });
}

// By the start of their ids, the most particular first.
const PAGES: [prefix: string, referent: Referent, path: string][] = [
  ["apr_", "approval", "/approvals/"],
  ["cnd_", "candidate", "/skills/candidates/"],
  ["edn_", "edition", "/atlas/editions/"],
  ["skl_", "skill", "/skills/skill/"],
  ["mem_", "memory", "/memory/"],
  ["rep_", "report", "/research/reports/"],
  ["tsk_", "task", "/tasks/"],
  ["run_", "run", "/runs/"],
  ["ses_", "session", "/chat/"],
  ["wsp_", "workspace", "/workspaces/"],
];

export function isId(text: unknown): boolean {
  return typeof text === "string" && /^[a-z]+_[0-9a-f]{21,}$/.test(text);
}

export function pageOf(id: unknown): { referent: Referent; url: string } | undefined {
  const page = isId(id) ? PAGES.find(([prefix]) => `${id}`.startsWith(prefix)) : undefined;
  return page && { referent: page[1], url: page[2] + id };
}

export interface Here {
  /** What the open page is about, the most particular first. */
  about: [Referent, string][];
  /** The open session's latest run, for an action that must have one. */
  lastRun: string;
  loading: boolean;
}

export function useHere(): Here {
  const [path] = useLocation();
  const [query] = useSearchParams();
  const { sessionId, workspaceId } = useBeside();
  const named = [...path.split("/"), ...query.values(), sessionId, workspaceId];
  const find = (ids: unknown[], referent: Referent) => `${ids.find((id) => pageOf(id)?.referent === referent) ?? ""}`;
  const run_id = find(named, "run");
  const run = useRead("GetRun", { run_id }, { enabled: !!run_id });
  const session_id = find(named, "session");
  const session = useRead("GetSession", { session_id }, { enabled: !!session_id });
  const known = [...named, run.data?.session_id, run.data?.workspace_id, session.data?.workspace_id];
  const about: Here["about"] = [
    ["model", (/^\/(models|atlas)\/model$/.test(path) && query.get("name")) || ""],
    ...PAGES.map(([, referent]): [Referent, string] => [referent, find(known, referent)]),
  ];
  return {
    about: about.filter(([, id]) => id),
    lastRun: session.data?.last_run_id ?? "",
    loading: run.isLoading || session.isLoading,
  };
}
