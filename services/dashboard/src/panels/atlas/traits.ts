// What the views of traits share: how they are fetched, and how a value reads.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { call, type Of, type Request } from "../../api/client";
import { useRead } from "../../api/queries";
import { count, duration, words } from "../../ui/format";

export type Trait = Of<"AtlasTrait">;
export type Profile = Of<"Profile">;

// A drift is marked for this long. The trait's history keeps it.
const DRIFT_DAYS = 14;

export function useTraits() {
  return useRead("ListAtlasTraits", {}, { fixed: true });
}

/** Every page at once, since a row with half its cells would read as unmeasured. */
export function useProfiles(request: Request<"ListAtlasProfiles">) {
  const traits = useTraits();
  const profiles = useQuery({
    queryKey: ["ListAtlasProfiles", request, "all"],
    placeholderData: keepPreviousData,
    async queryFn({ signal }) {
      const profiles: Profile[] = [];
      for (let cursor = ""; ; ) {
        const page = await call("ListAtlasProfiles", { ...request, limit: 500, cursor }, signal);
        profiles.push(...page.profiles);
        if (!page.next_cursor) return { profiles, categories: page.categories };
        cursor = page.next_cursor;
      }
    },
  });
  return {
    data: traits.data && profiles.data && { traits: traits.data.traits, ...profiles.data },
    error: traits.error ?? profiles.error,
    refetch: () => [traits.refetch(), profiles.refetch()],
  };
}

/** Names a trait by its key. */
export function useTitles(): (key: string) => string {
  const { data } = useTraits();
  return (key) => data?.traits.find((trait) => trait.key === key)?.title ?? words(key);
}

export function modelOf({ subject }: { subject?: Of<"AtlasSubject"> }): string {
  return subject?.model ?? "";
}

/** Without the unit where that is a word. */
export function figure({ type, unit }: Trait, value: number): string {
  if (type === "rate") {
    // Rounding must not make a fault look like none.
    if (value > 0 && value < 0.005) return "<1%";
    return value < 1 && value >= 0.995 ? ">99%" : `${Math.round(value * 100)}%`;
  }
  if (unit === "seconds") return duration(value * 1000);
  if (unit === "ratio") return `${value.toFixed(2)}×`;
  return count(type === "count" ? Math.round(value * 10) / 10 : Math.round(value));
}

export function unitOf({ type, unit }: Trait): string {
  return type === "rate" || unit === "seconds" || unit === "ratio" ? "" : unit;
}

export function amount(trait: Trait, value: number): string {
  return `${figure(trait, value)} ${unitOf(trait)}`.trim();
}

export function reading(trait: Trait, { value, at_least }: { value: number; at_least: boolean }): string {
  return `${at_least ? "at least " : ""}${amount(trait, value)}`;
}

export function interval(trait: Trait, { low, high, at_least }: { low: number; high: number; at_least: boolean }) {
  return at_least ? `${amount(trait, low)} or more` : `${figure(trait, low)} to ${amount(trait, high)}`;
}

export function isThin({ support }: Profile): boolean {
  return support === "informational";
}

export function isExpired({ expires_at }: Profile): boolean {
  return !!expires_at && Date.parse(expires_at) < Date.now();
}

/** Which way it has lately drifted, if at all. */
export function driftOf({ drifted_at, value, value_before = value }: Profile): "up" | "down" | undefined {
  if (!drifted_at || Date.now() - Date.parse(drifted_at) > DRIFT_DAYS * 86_400_000) return undefined;
  return value > value_before ? "up" : "down";
}
