import { useSearchParams } from "wouter";

/** A tab's filters, which live in its URL. */
export function useFilters() {
  const [query, setQuery] = useSearchParams();
  const set = (name: string, value: string) =>
    setQuery(
      new URLSearchParams(Object.entries({ ...Object.fromEntries(query), [name]: value }).filter(([, v]) => v)),
      {
        replace: true,
      },
    );
  const get = (name: string) => query.get(name) ?? "";
  const bind = (name: string, otherwise = "") => ({
    value: get(name) || otherwise,
    onChange: (event: { target: { value: string } }) => set(name, event.target.value),
  });
  return { get, bind, any: query.size > 0, clear: () => setQuery(new URLSearchParams(), { replace: true }) };
}
