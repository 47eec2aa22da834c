export function workspaceUrl(workspaceId: string, view = "", fields: Record<string, string | undefined> = {}): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(fields)) if (value) query.set(name, value);
  return `/workspaces/${workspaceId}${view && `/${view}`}${query.size ? `?${query}` : ""}`.replaceAll("%2F", "/");
}

export const fileUrl = (workspaceId: string, path: string) => workspaceUrl(workspaceId, "files", { path });
