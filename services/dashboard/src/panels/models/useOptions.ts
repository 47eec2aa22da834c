import { useSearchParams } from "wouter";

/** A view's options, which live in its URL. One that is set to "" leaves it. */
export function useOptions() {
  const [params, setParams] = useSearchParams();
  function set(name: string, value: string) {
    const next = new URLSearchParams(params);
    if (value) next.set(name, value);
    else next.delete(name);
    setParams(next, { replace: true });
  }
  return [(name: string) => params.get(name) ?? "", set] as const;
}
