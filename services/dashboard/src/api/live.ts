// The page's one connection for news: the user's runs, approvals and spend, and the events of the runs on show.
import { createParser } from "eventsource-parser";
import { create } from "zustand";
import { ApiError, askedWait, type Of, open } from "./client";
import { refresh } from "./queries";

// The gateway sends a heartbeat every second by default, so this much silence is a dead connection.
const SILENCE_MS = 45_000;
const LONGEST_WAIT_MS = 3_000;
const SLOW_OPENING_MS = 4_000;
const KEPT_RUNS = 200;
const MAX_FOLLOWED = 20;

interface Live {
  connection: "opening" | "live" | "lost";
  /** Why the gateway last refused the stream. */
  cause?: string;
  /** Every unfinished run and the newest others, newest first. */
  runs: Of<"Run">[];
  /** Those that are pending, oldest first. A long diff is left out: GetApproval has it. */
  approvals: Of<"Approval">[];
  /** Those of which something still waits, oldest first. */
  interruptions: Of<"Interruption">[];
  /** Today's. Unset until the first snapshot. */
  spend?: Of<"Spend">;
}

export const useLive = create<Live>(() => ({ connection: "opening", runs: [], approvals: [], interruptions: [] }));

/** How many requests wait for this user, and not for other approvers. */
export function useWaiting(): number {
  return useLive(({ approvals }) => approvals.filter((each) => !each.waits_for_others).length);
}

interface Follower {
  runId: string;
  seq: number;
  receive: (event: Of<"Event">) => void;
}

const followers = new Set<Follower>();
let current = new AbortController();

/**
 * Gives `receive` each of the run's stored events after `seq` once, in order, and live output between them, until the
 * returned function is called. After a reconnection, an unfinished message's deltas start again from offset 0.
 */
export function follow(runId: string, seq: number, receive: Follower["receive"]): () => void {
  const follower = { runId, seq, receive };
  followers.add(follower);
  current.abort("reopen");
  return () => followers.delete(follower);
}

/** Keeps the stream open until the signal is aborted. */
export async function stayLive(stop: AbortSignal) {
  let failures = 0;
  while (!stop.aborted) {
    current = new AbortController();
    const { signal } = current;
    const error = await whenWanted(AbortSignal.any([stop, signal]), listen).catch((error: unknown) => error);
    if (stop.aborted || signal.reason === "reopen") continue;
    failures = useLive.getState().connection === "live" ? 0 : failures + 1;
    useLive.setState({ connection: "lost", cause: error instanceof ApiError ? error.message : undefined });
    await new Promise((done) => setTimeout(done, askedWait(error) || Math.min(200 * 2 ** failures, LONGEST_WAIT_MS)));
  }
}

// A browser allows six connections to a server, so of the hidden tabs only one keeps its stream.
function whenWanted(signal: AbortSignal, work: (signal: AbortSignal) => Promise<void>) {
  if (!document.hidden || !navigator.locks) return work(signal);
  useLive.setState({ connection: "opening" });
  return navigator.locks.request("terret.hidden-stream", { signal }, () => work(signal));
}

document.addEventListener("visibilitychange", () => current.abort("reopen"));

async function listen(signal: AbortSignal) {
  const from = new Map<string, number>();
  for (const { runId, seq } of followers) from.set(runId, Math.min(seq, from.get(runId) ?? seq));
  const places = [...from].slice(-MAX_FOLLOWED).map(([runId, seq]) => `${runId}:${seq}`);
  // The gateway holds the request while a service is down.
  const slow = setTimeout(() => useLive.setState({ connection: "lost" }), SLOW_OPENING_MS);
  const response = await open("WatchAll", { follow: places.join(",") }, signal).finally(() => clearTimeout(slow));
  const reader = (response.body as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream()).getReader();
  const parser = createParser({ onEvent: ({ data }) => signal.aborted || apply(JSON.parse(data)) });
  for (let done = false; !done; ) {
    const silence = setTimeout(() => reader.cancel(), SILENCE_MS);
    const piece = await reader.read().finally(() => clearTimeout(silence));
    parser.feed(piece.value ?? "");
    done = piece.done;
  }
}

function apply(update: Of<"Update">) {
  const { connection, runs, approvals, interruptions, spend } = useLive.getState();
  switch (update.type) {
    case "followed":
      if (update.event) deliver(update.event);
      return;
    case "snapshot":
      // Before the spend, by which a listener tells what was there from what is new.
      setInterruptions(update.interruptions);
      useLive.setState({ connection: "live", cause: undefined, runs: update.runs, spend: update.spend });
      setApprovals(update.approvals);
      // The first has nothing to catch up on, unless the page opened during an outage.
      if (!spend && connection !== "lost") return;
      break;
    case "run_changed":
      if (update.run) setRuns([update.run, ...runs.filter((run) => run.run_id !== update.run?.run_id)]);
      break;
    case "run_deleted":
      setRuns(runs.filter((run) => run.run_id !== update.run_id));
      setApprovals(approvals.filter((approval) => approval.run_id !== update.run_id));
      break;
    case "approval_changed": {
      const others = approvals.filter((approval) => approval.approval_id !== update.approval?.approval_id);
      setApprovals(update.approval?.status === "pending" ? [...others, update.approval] : others);
      break;
    }
    case "interruption_changed": {
      const others = interruptions.filter((each) => each.interruption_id !== update.interruption?.interruption_id);
      setInterruptions(update.interruption?.waiting ? [...others, update.interruption] : others);
      break;
    }
    case "spend_changed":
      useLive.setState({ spend: update.spend });
      break;
  }
  void refresh();
}

function deliver(event: Of<"Event">) {
  for (const follower of followers) {
    if (follower.runId !== event.run_id || (event.seq !== undefined && event.seq <= follower.seq)) continue;
    follower.seq = event.seq ?? follower.seq;
    if (event.type === "run_finished") followers.delete(follower);
    follower.receive(event);
  }
}

// Ids sort by age.
function setRuns(runs: Of<"Run">[]) {
  const sorted = runs.toSorted((a, b) => (a.run_id < b.run_id ? 1 : -1));
  useLive.setState({ runs: sorted.filter((run, place) => place < KEPT_RUNS || !run.finished_at) });
}

function setInterruptions(interruptions: Of<"Interruption">[]) {
  useLive.setState({
    interruptions: interruptions.toSorted((a, b) => (a.interruption_id < b.interruption_id ? -1 : 1)),
  });
}

function setApprovals(approvals: Of<"Approval">[]) {
  useLive.setState({ approvals: approvals.toSorted((a, b) => (a.approval_id < b.approval_id ? -1 : 1)) });
}
