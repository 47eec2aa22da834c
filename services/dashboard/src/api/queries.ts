// Hooks that read and change things. Nothing polls: the live stream calls `refresh` when something has changed.
import { keepPreviousData, QueryClient, useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";
import { createContext, use } from "react";
import { toast } from "../ui/Toasts";
import { askedWait, call, isOutage, type Of, type Reply, type Request, type Rpc } from "./client";

// News that comes faster than this is acted on together.
const REFRESH_GAP_MS = 700;

// A request that was throttled has had no effect, so even a change can be sent again.
function throttled(failures: number, error: Error) {
  if (!askedWait(error) || isOutage(error) || failures >= 5) return false;
  if (!failures) toast({ topic: "throttled", text: `${error.message} The page will try again.` });
  return true;
}
const retryDelay = (failures: number, error: unknown) => Math.max(askedWait(error), 1000 * 2 ** failures);

export const queries = new QueryClient({
  defaultOptions: {
    queries: {
      // Loopback works without a network.
      networkMode: "always",
      staleTime: Number.POSITIVE_INFINITY,
      retry: (failures, error) => (isOutage(error) && failures < 2) || throttled(failures, error),
      retryDelay,
    },
    mutations: { networkMode: "always", retry: throttled, retryDelay },
  },
});

let refreshing = false;
let again = false;

export async function refresh() {
  again = true;
  if (refreshing) return;
  refreshing = true;
  while (again) {
    // An answer that is on its way may be older than the news.
    again = queries.isFetching() > 0;
    const fetched = queries.invalidateQueries(
      { predicate: ({ meta, state }) => !meta?.fixed || isOutage(state.error) || askedWait(state.error) > 0 },
      { cancelRefetch: false },
    );
    await Promise.all([fetched, new Promise((done) => setTimeout(done, REFRESH_GAP_MS))]);
  }
  refreshing = false;
}

interface Options {
  enabled?: boolean;
  /** The answer never changes, so it is not fetched again. */
  fixed?: boolean;
  /** Shows the last answer while that to a changed request loads, as for a search. */
  keep?: boolean;
}

export function useRead<R extends Rpc>(rpc: R, request: Request<R>, { enabled, fixed, keep }: Options = {}) {
  return useQuery<Reply<R>>({
    queryKey: [rpc, request],
    queryFn: ({ signal }) => call(rpc, request, signal),
    enabled,
    meta: { fixed },
    placeholderData: keep ? keepPreviousData : undefined,
  });
}

type Listing = { [R in Rpc]: Reply<R> extends { next_cursor: string } ? R : never }[Rpc];

/** A list that comes in pages. Its `data` is the items of all pages so far; `<More>` fetches the next. */
export function usePages<R extends Listing, Item>(
  rpc: R,
  request: Request<R>,
  items: (page: Reply<R>) => Item[],
  { enabled, keep }: Options = {},
) {
  return useInfiniteQuery({
    queryKey: [rpc, request, "pages"],
    queryFn: ({ pageParam, signal }) => call(rpc, Object.assign({}, request, { cursor: pageParam }), signal),
    initialPageParam: "",
    getNextPageParam: (page) => (page as { next_cursor: string }).next_cursor || null,
    select: (data) => data.pages.flatMap(items),
    enabled,
    placeholderData: keep ? keepPreviousData : undefined,
  });
}

/** Show its `error` beside the control, with `<Problem>`. */
export function useChange<R extends Rpc>(rpc: R) {
  return useMutation({ mutationFn: (request: Request<R>) => call(rpc, request), onSuccess: () => void refresh() });
}

const ROLES: Of<"Identity">["role"][] = ["viewer", "member", "approver", "admin"];

/** Around a view of another user's thing: their name. Nothing in there can be changed, whatever the role. */
export const SharedBy = createContext("");

export function useMay(needed: Of<"Identity">["role"]): boolean {
  const { data } = useRead("GetIdentity", {});
  return !use(SharedBy) && data !== undefined && ROLES.indexOf(data.role) >= ROLES.indexOf(needed);
}

/** The modes above the highest that an admin allows, which are not to be offered. */
export function useBarredModes(): Of<"Run">["mode"][] {
  return useRead("GetPolicy", {}).data?.barred_modes ?? [];
}

/** Whether this server has other users, or lets them sign in. Someone who is alone is shown nothing of teams. */
export function useTeam(): boolean {
  return useRead("GetIdentity", {}).data?.team ?? false;
}
