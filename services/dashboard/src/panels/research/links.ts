/** A stored text, with a stretch of it marked: by its place in code points, or by its words. */
export function textUrl(textId: string, mark?: { start: number; end: number } | { quote: string }): string {
  const query = new URLSearchParams(Object.entries(mark ?? {}).map(([name, value]) => [name, `${value}`]));
  return `/research/texts/${textId}${query.size ? `?${query}` : ""}`;
}
