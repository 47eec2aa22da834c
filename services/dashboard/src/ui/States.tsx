// What a panel shows in place of its content: loading, failed, or empty.
import type { UseInfiniteQueryResult, UseQueryResult } from "@tanstack/react-query";
import { CircleAlert, LoaderCircle, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "./Button";
import { Ticks } from "./Marks";
import style from "./States.module.css";

export function Spinner() {
  return <LoaderCircle className={style.spinner} />;
}

export function Loading() {
  return (
    <div className={style.loading} role="status" aria-busy="true">
      <Spinner />
      Loading…
    </div>
  );
}

/** A failure's message. Put it beside the control that failed. It holds no controls, since it is an alert. */
export function Problem({ error }: { error: Error | string | null | undefined }) {
  if (!error) return null;
  return (
    <span className={style.problem} role="alert">
      <CircleAlert />
      <span>
        <Ticks text={typeof error === "string" ? error : error.message} />
      </span>
    </span>
  );
}

export function Failed({ error, retry }: { error: Error; retry: () => void }) {
  return (
    <div className={style.failed}>
      <Problem error={error} />
      <Button onClick={retry}>Try again</Button>
    </div>
  );
}

/** Says what would be here, and how to get it. */
export function Empty({ icon: Icon, title, children }: { icon?: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className={style.empty}>
      {Icon && <Icon />}
      <strong>{title}</strong>
      {children}
    </div>
  );
}

interface LoadedProps<T> {
  query: Pick<UseQueryResult<T>, "data" | "error"> & { refetch: () => unknown };
  /** Shown for an empty list. */
  empty?: ReactNode;
  children: (data: T) => ReactNode;
}

/** Where fetching again has failed, what was there stays, under the failure. */
export function Loaded<T>({ query: { data, error, refetch }, empty, children }: LoadedProps<T>) {
  return (
    <>
      {error && <Failed error={error} retry={() => refetch()} />}
      {data === undefined
        ? !error && <Loading />
        : empty && Array.isArray(data) && !data.length
          ? empty
          : children(data)}
    </>
  );
}

/** Goes under a list from `usePages`. */
export function More({ query }: { query: UseInfiniteQueryResult }) {
  if (!query.hasNextPage) return null;
  return (
    <Button look="quiet" className={style.more} busy={query.isFetchingNextPage} onClick={() => query.fetchNextPage()}>
      Show more
    </Button>
  );
}
