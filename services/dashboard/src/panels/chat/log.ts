// One session's log as this page has it: read in pages from its end, and followed while a run goes on.
import { createContext, use } from "react";
import { createStore, useStore } from "zustand";
import { call, type Of } from "../../api/client";
import { follow } from "../../api/live";
import { type Event, type Row, Rows, replyKey, waitsForPerson } from "./rows";

const FIRST_EVENTS = 200;
const PAGE_EVENTS = 500;
const LIVE_OUTPUT_CHARACTERS = 8_000;

interface State {
  /** Unset until the first page has come. */
  rows?: Row[];
  runs: ReadonlyMap<string, Of<"Run">>;
  latest?: Of<"Run">;
  /** The latest run has not finished. */
  busy: boolean;
  waitsFor?: "approval" | "answer" | "pause" | "child";
  /** The end of what each running command has printed, by its call's id. */
  outputs: Record<string, string>;
  hasOlder: boolean;
  error?: Error;
  olderError?: Error;
  /** The keys of the folds that the user has turned. They are kept here since rows out of sight are unmounted. */
  turned: Record<string, boolean>;
}

/** Text that comes in pieces, and starts again from its first after a reconnection. */
class Growing {
  text = "";
  private points = 0;

  add({ offset, text }: Of<"Delta">) {
    if (offset > this.points) return;
    const fresh = Array.from(text).slice(this.points - offset);
    this.points += fresh.length;
    this.text += fresh.join("");
  }
}

export class Log {
  readonly store = createStore<State>(() => ({
    runs: new Map(),
    busy: false,
    outputs: {},
    hasOlder: false,
    turned: {},
  }));
  /** The transcript puts its way of going to the end here. */
  showEnd = () => {};
  private events: Event[] = [];
  private rows = new Rows();
  private runs = new Map<string, Of<"Run">>();
  private latest?: Of<"Run">;
  private reply?: { id: string; text: Growing; reasoning: Growing };
  private outputs: Record<string, string> = {};
  private cursor = "";
  private unfollow?: () => void;
  private reading = false;
  private readAgain = false;
  private readingOlder = false;
  private frame = 0;
  private readonly closed = new AbortController();

  constructor(readonly sessionId: string) {}

  close() {
    this.closed.abort();
    this.unfollow?.();
  }

  /** Reads the runs that have begun since the last one in hand, and follows an unfinished one. */
  async catchUp() {
    this.readAgain = this.reading;
    if (this.reading || this.unfollow) return;
    this.reading = true;
    try {
      const page = await this.read({ limit: FIRST_EVENTS, after_run_id: this.latest?.run_id });
      if (page.next_cursor) {
        // What was in hand no longer joins up with these.
        [this.events, this.rows, this.cursor] = [[], new Rows(), page.next_cursor];
      }
      for (const event of page.events) this.keep(event);
      const run = page.runs.at(-1);
      this.latest = run ?? this.latest;
      if (run && !run.finished_at) this.unfollow = follow(run.run_id, run.last_seq, (event) => this.receive(event));
      this.publish({ error: undefined });
    } catch (error) {
      this.store.setState({ error: error as Error });
    }
    this.reading = false;
    if (this.readAgain) void this.catchUp();
  }

  async readOlder() {
    const { cursor } = this;
    if (!cursor || this.readingOlder) return;
    this.readingOlder = true;
    try {
      const page = await this.read({ limit: PAGE_EVENTS, cursor });
      if (cursor === this.cursor) {
        const events = [...page.events, ...this.events];
        [this.events, this.rows, this.cursor] = [[], new Rows(), page.next_cursor];
        for (const event of events) this.keep(event);
      }
      this.publish({ olderError: undefined });
    } catch (error) {
      this.store.setState({ olderError: error as Error });
    }
    this.readingOlder = false;
  }

  private async read(request: { limit: number; cursor?: string; after_run_id?: string }) {
    const page = await call("ReadSessionLog", { session_id: this.sessionId, ...request }, this.closed.signal);
    this.closed.signal.throwIfAborted();
    this.runs = new Map([...this.runs, ...page.runs.map((run) => [run.run_id, run] as const)]);
    return page;
  }

  private keep(event: Event) {
    this.events.push(event);
    this.rows.add(event);
  }

  private receive(event: Event) {
    if (event.type === "text_delta" || event.type === "reasoning_delta") {
      if (this.reply?.id !== event.message_id) {
        this.reply = { id: event.message_id, text: new Growing(), reasoning: new Growing() };
      }
      this.reply[event.type === "text_delta" ? "text" : "reasoning"].add(event);
    } else if (event.type === "tool_output") {
      const output = (this.outputs[event.call_id] ?? "") + event.text;
      const shown = output.length > LIVE_OUTPUT_CHARACTERS ? `…${output.slice(-LIVE_OUTPUT_CHARACTERS)}` : output;
      this.outputs = { ...this.outputs, [event.call_id]: shown };
    } else {
      this.keep(event.type === "message_reset" ? { ...event, partial: this.reply?.text.text } : event);
      if (event.type === "message" || event.type === "message_reset") this.reply = undefined;
      if (event.type === "run_finished") [this.unfollow, this.reply, this.outputs] = [undefined, undefined, {}];
    }
    // Events can come faster than the screen is drawn.
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.publish();
    });
  }

  private publish(more?: Partial<State>) {
    const { latest, runs, outputs } = this;
    const busy = this.unfollow !== undefined;
    const asking = [...this.rows.open].flatMap((key) => this.rows.get(key) ?? []).filter(waitsForPerson);
    // The composer answers only the run's own.
    const waiting = asking.find((row) => row.kind !== "child") ?? asking[0];
    const own = waiting?.kind === "call" && (waiting.question ? "answer" : "approval");
    const waitsFor = waiting && (own || (waiting.kind === "child" ? "child" : "pause"));
    const rows = busy && latest ? [...this.rows.list, ...this.unstored(latest, Boolean(waiting))] : [...this.rows.list];
    this.store.setState({ rows, runs, latest, busy, waitsFor, outputs, hasOlder: this.cursor !== "", ...more });
  }

  /** The rows that end an unfinished run. */
  private unstored(run: Of<"Run">, waiting: boolean): Row[] {
    const { reply } = this;
    const runId = run.run_id;
    const rows: Row[] = [];
    const queued = this.events.at(-1)?.run_id !== runId;
    if (queued && run.kind === "turn") {
      rows.push({ kind: "said", key: `${runId} 1`, runId, text: run.prompt, input: "", images: [] });
    }
    if (reply) {
      const [text, reasoning] = [reply.text.text, reply.reasoning.text];
      rows.push({
        kind: "reply",
        key: replyKey(runId, reply.id),
        runId,
        text,
        reasoning,
        growing: true,
        ...this.rows.evidence(),
      });
    }
    let doing = reply?.text.text ? "Writing" : this.rows.open.size ? "Working" : "Thinking";
    if (run.kind !== "turn") doing = run.kind === "compact" ? "Compacting" : "Working";
    const last = this.rows.list.at(-1);
    if (!reply && last?.runId === runId && last.kind === "reply" && last.gated && !last.check) doing = "Checking";
    // A run is also queued when its wait ends, until its next event.
    const queuedAgain = run.status === "queued" && run.last_seq >= (this.events.at(-1)?.seq ?? 0);
    if (queued || queuedAgain) doing = "Queued, waiting for a free worker";
    if (this.rows.turn.stopping) doing = "Stopping";
    if (!waiting) rows.push({ kind: "working", key: `${runId} working`, runId, doing });
    return rows;
  }
}

export const OpenLog = createContext(new Log(""));

export function useLog<T>(select: (state: State) => T): T {
  return useStore(use(OpenLog).store, select);
}

export function useFold(key: string, startsOpen = false): [open: boolean, toggle: () => void] {
  const { store } = use(OpenLog);
  const open = useLog(({ turned }) => turned[key]) ?? startsOpen;
  return [open, () => store.setState(({ turned }) => ({ turned: { ...turned, [key]: !open } }))];
}
