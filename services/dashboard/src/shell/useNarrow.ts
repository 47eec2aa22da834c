import { useSyncExternalStore } from "react";

const narrow = matchMedia("(width < 56rem)");

function subscribe(changed: () => void) {
  narrow.addEventListener("change", changed);
  return () => narrow.removeEventListener("change", changed);
}

/** There is no room for the sidebar or the dock. */
export function useNarrow(): boolean {
  return useSyncExternalStore(subscribe, () => narrow.matches);
}
