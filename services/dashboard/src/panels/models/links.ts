export function modelUrl(name: string): string {
  return `/models/model?${new URLSearchParams({ name })}`;
}
