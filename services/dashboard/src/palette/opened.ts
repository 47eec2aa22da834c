// Which form is open, and the way back to one that was closed before its answer came.
import { create } from "zustand";
import { useOverlays } from "../shell/layout";
import { toast } from "../ui/Toasts";
import type { Drafts } from "./draft";
import type { Action, Fields } from "./manifest";

/** The action whose form is open, and what it starts with where that is not the page. */
export const useOpened = create<{ action?: Action; drafts?: Drafts }>(() => ({}));

useOverlays.subscribe(({ palette }, before) => before.palette && !palette && useOpened.setState({}, true));

/** Some changes answer that they were not made, as an undo with conflicts does. */
export function wasMade(answer: Fields): boolean {
  return answer.applied !== false && answer.ready !== false;
}

export function tellOutcome(action: Action, drafts: Drafts, answer: Fields | undefined, error: Error | null) {
  if (answer && wasMade(answer)) return toast({ topic: `${action.name} done`, text: `${action.title}: done.` });
  const text = `${action.title}: ${error?.message ?? "not done."}`;
  const run = () => {
    useOpened.setState({ action, drafts });
    useOverlays.setState({ palette: true });
  };
  toast({ topic: action.name, text, action: { label: "Back to the form", run } });
}
