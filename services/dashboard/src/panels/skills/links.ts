export function withQuery(path: string, fields: Record<string, string | undefined>): string {
  const query = new URLSearchParams(Object.entries(fields).flatMap(([name, value]) => (value ? [[name, value]] : [])));
  return query.size ? `${path}?${query}` : path;
}

export function skillUrl(skillId: string, workspace = "", tab = "", more: Record<string, string> = {}): string {
  return withQuery(`/skills/skill/${encodeURIComponent(skillId)}${tab && `/${tab}`}`, { workspace, ...more });
}
