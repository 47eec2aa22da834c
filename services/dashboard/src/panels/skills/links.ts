import { useSearchParams } from "wouter";
import { useBeside } from "../../shell/layout";

export function withQuery(path: string, fields: Record<string, string | undefined>): string {
  const query = new URLSearchParams(Object.entries(fields).flatMap(([name, value]) => (value ? [[name, value]] : [])));
  return query.size ? `${path}?${query}` : path;
}

export function skillUrl(skillId: string, workspace = "", tab = "", more: Record<string, string> = {}): string {
  return withQuery(`/skills/skill/${encodeURIComponent(skillId)}${tab && `/${tab}`}`, { workspace, ...more });
}

/** The workspace whose skills are shown with the user's and the team's. */
export function useWorkspaceId(): string {
  const [search] = useSearchParams();
  const beside = useBeside(({ workspaceId }) => workspaceId);
  return search.get("workspace") ?? beside;
}
