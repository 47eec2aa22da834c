// The list's filters, which live in its URL.
import { use } from "react";
import { useSearchParams } from "wouter";
import type { Of, Request } from "../../api/client";
import { useBeside } from "../../shell/layout";
import { Frame } from "../../ui/Page";

const NAMES = ["search", "whose", "status", "model", "workspace", "session", "rating", "period", "from", "to"] as const;
// A docked list starts from the chat beside it, so its URL must be able to say "no session".
export const ALL_SESSIONS = "all";
export const PERIOD_DAYS: Record<string, number> = { today: 1, "7d": 7, "30d": 30 };

export type Filters = Record<(typeof NAMES)[number], string>;

export function useFilters() {
  const [query, setQuery] = useSearchParams();
  const { docked } = use(Frame);
  const beside = useBeside(({ sessionId }) => (docked ? sessionId : ""));
  const filters = Object.fromEntries(NAMES.map((name) => [name, query.get(name) ?? ""])) as Filters;
  const session = filters.session === ALL_SESSIONS ? "" : filters.session || beside;
  const write = (next: Partial<Filters>) =>
    setQuery(new URLSearchParams(Object.entries(next).filter(([, value]) => value)), { replace: true });
  const noSession = { session: docked ? ALL_SESSIONS : "" };
  return {
    filters: { ...filters, session },
    change: (some: Partial<Filters>) => write({ ...filters, ...some, ...(some.session === "" && noSession) }),
    clear: () => write(noSession),
  };
}

/** Local midnight, some days after a date or today. */
export function midnight(days: number, date?: string): string | undefined {
  const day = date === undefined ? new Date() : new Date(`${date}T00:00`);
  day.setHours(24 * days, 0, 0, 0);
  return day.getFullYear() < 10_000 ? day.toISOString() : undefined;
}

export function requestFor(filters: Filters): Request<"ListRuns"> {
  const days = PERIOD_DAYS[filters.period];
  return {
    search: filters.search,
    shared: filters.whose === "shared",
    status: filters.status as Of<"Run">["status"],
    rating: filters.rating as Of<"Run">["rating"],
    model: filters.model,
    workspace_id: filters.workspace,
    session_id: filters.session,
    since: days ? midnight(1 - days) : midnight(0, filters.from),
    until: midnight(1, filters.to),
  };
}
