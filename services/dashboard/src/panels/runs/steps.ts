// Turns a run's events into the steps of its timeline, one event at a time.
import type { Of } from "../../api/client";
import { count, words } from "../../ui/format";
import { memoryNews } from "../memory/news";
import type { Sources } from "../research/citations";
import { askedBy, distinct, passage } from "../tasks/wording";
import { gist, subjectOf } from "./wording";

export type Event = Of<"Event">;
export type EventOf<Type extends Event["type"]> = Extract<Event, { type: Type }>;

export interface Step {
  /** In its URL: the number of its event. */
  id: string;
  kind: "request" | "route" | "model" | "summary" | "tool" | "wait" | "check" | "note" | "end";
  name: string;
  about: string;
  /** In milliseconds. A tool call that has not begun has neither, and a step under way has no end. */
  start?: number;
  end?: number;
  /** A word for what went wrong, such as "Denied". */
  trouble?: string;
  usage?: Of<"Usage">;
  /** Its number among the run's model calls, as GetSent counts them. */
  call?: number;
  /** What it is made from, in order. */
  events: Event[];
  /** The end of what a running command has printed. */
  printed?: string;
  /** For a reply: what it could cite, and whether it is a draft until its `answer_checked` passes it. */
  sources?: Sources;
  gated?: boolean;
  /** What was checked, which is several replies where the output limit cut it. */
  answer?: string;
}

const KEPT_OUTPUT = 20_000;
const CONTEXT: Record<string, string> = {
  attachment: "Attached",
  instructions: "Instructions",
  restored: "Files restored",
};
const TOOL_TROUBLE: Record<string, string> = { error: "Failed", denied: "Denied", unknown: "Interrupted" };
const HOOK_TROUBLE: Record<string, string> = { blocked: "Blocked", failed: "Failed" };
const CHECK_TROUBLE: Record<string, string> = { sent_back: "Sent back", asked: "Not passed", abstained: "Abstained" };

export function eventOf<Type extends Event["type"]>(step: Step | undefined, type: Type) {
  return step?.events.find((event): event is EventOf<Type> => event.type === type);
}

export class Steps {
  seq = 0;
  finished = false;
  /** How many model calls have ended. */
  calls = 0;
  /** The text of the reply that is being written. */
  draft = "";
  /** The time of the latest event. */
  latest = 0;
  private stored: Step[] = [];
  private tools = new Map<string, Step>();
  /** By call id. A pause has none. */
  private waits = new Map<string, Step>();
  /** When the loop last ended something, and so began whatever it ends next. */
  private mark: number;
  /** The worker's latest sign of life. */
  private alive: number;
  private model = "";
  private compacting = false;
  private modelIsNext = false;
  private drafted = 0;
  private gated = false;
  private sources: Sources = new Map();

  constructor(created: number) {
    this.mark = this.alive = this.latest = created;
  }

  /** With the model call that is under way, which no event stands for yet. */
  list(): Step[] {
    if (this.finished || !this.modelIsNext || this.tools.size || this.waits.size) return [...this.stored];
    const call = this.calls + 1;
    const about = gist(this.draft);
    const kind = this.compacting ? "summary" : "model";
    return [...this.stored, { id: `call-${call}`, kind, name: this.model, about, start: this.mark, call, events: [] }];
  }

  add(event: Event) {
    if (event.seq === undefined) return this.show(event);
    const time = Math.max(Date.parse(event.time ?? ""), this.latest);
    this.seq = event.seq;
    this.latest = time;
    const step = (kind: Step["kind"], name: string, about: string, more?: Partial<Step>) => {
      const made = {
        id: `${event.seq}`,
        kind,
        name,
        about: gist(about),
        start: time,
        end: time,
        events: [event],
        ...more,
      };
      this.stored.push(made);
      return made;
    };
    const since = { start: this.mark };
    switch (event.type) {
      // These come from outside the loop, and interrupt nothing.
      case "steered":
        step("request", "You added", event.text);
        return;
      case "cancel_requested":
        step("note", "Cancel requested", "");
        return;
      case "made_local_only":
        step("note", "Local only from here", event.reason);
        return;
      case "team_messages_read":
      case "team_messages_passed": {
        const messages = distinct(event.messages);
        if (messages[0]) step("note", messages.map(passage).join(", "), messages[0].text);
        return;
      }
      case "child_asked":
        step("note", `${event.label} asked`, askedBy(event));
        return;
      case "child_finished":
        step("note", `${event.label} ended`, event.result?.error || event.answer, {
          trouble: event.result?.status === "completed" ? undefined : words(event.result?.status ?? ""),
        });
        return;
      case "children_started":
        this.tools.get(event.call_id)?.events.push(event);
        Object.assign(this.tools.get(event.call_id) ?? {}, {
          about: event.children.map(({ label }) => label).join(", "),
        });
        return;
      case "call_parked":
        this.park(event);
        break;
      case "hook_ran":
        if (event.outcome === "started") return;
        step("note", "Hook", [event.hook, event.text].filter(Boolean).join(": "), {
          trouble: HOOK_TROUBLE[event.outcome],
        });
        break;
      case "approval_decided":
        this.endWait(event, event.approved ? undefined : event.expired ? "Expired" : "Denied");
        this.mark = time;
        this.startNextTool();
        return;
      case "answered":
        this.endWait(event);
        this.mark = time;
        return;
      case "notice":
        if (!event.takeover) {
          step("note", "Notice", event.text);
          this.alive = time;
          return;
        }
        step("wait", "Takeover", event.text, { start: this.takeAttempt(event)?.start ?? this.alive });
        break;
      case "sources_given":
        this.sources = new Map([...this.sources, ...event.sources.map((source) => [source.number, source] as const)]);
        return;
      case "answer_checked": {
        const parts = [...event.earlier_message_ids, event.message_id].map((id) =>
          this.stored.findLast((it) => eventOf(it, "message")?.message_id === id),
        );
        const answer = parts.map((part) => eventOf(part, "message")?.text).join("");
        for (const part of parts) if (part) Object.assign(part, { answer }).events.push(event);
        const { usage, action } = event;
        step("check", "Gate", event.summary, {
          ...since,
          usage,
          trouble: CHECK_TROUBLE[action],
          sources: this.sources,
        });
        break;
      }
      case "run_started":
        this.compacting = event.kind === "compact";
        this.gated = event.gate === "enforced";
        step("request", "Request", event.prompt || words(event.kind), since);
        break;
      case "route_chosen":
        [this.model, this.modelIsNext] = [event.model, true];
        step("route", "Chose a model", `${event.model}: ${event.reason}`, since);
        break;
      case "context_added":
        this.modelIsNext = true;
        if (event.kind !== "steering") step("note", CONTEXT[event.kind] ?? "Note", event.path || event.text);
        break;
      case "skill_activated":
        step("note", "Skill", event.content?.skill?.name ?? "");
        break;
      case "memories_recalled":
        step("note", "Memory", memoryNews(event)?.text ?? "");
        break;
      case "skill_dropped":
        step("note", "Skill dropped", event.skill?.name ?? "");
        break;
      case "message":
        [this.draft, this.modelIsNext] = ["", false];
        step("model", event.model, event.text || event.reasoning, {
          ...since,
          usage: event.usage,
          call: ++this.calls,
          sources: this.sources,
          gated: this.gated,
          trouble: { length: "Cut off", filtered: "Filtered", end: undefined, "": undefined }[event.stop_reason],
        });
        break;
      case "message_reset":
        this.draft = "";
        step("model", this.model, "", { ...since, usage: event.usage, trouble: "Discarded" });
        break;
      case "model_failed":
        this.modelIsNext = false;
        this.withoutReply(event, "Failed", event.error);
        break;
      case "compacted":
        this.modelIsNext = !this.compacting;
        step("summary", "Compacted", `${count(event.tokens_before)} to ${count(event.tokens_after)} tokens`, {
          ...since,
          usage: event.summarised ? event.usage : undefined,
          call: event.summarised ? ++this.calls : undefined,
        });
        break;
      case "tool_called": {
        this.modelIsNext = true;
        const reply = this.stored.at(-1);
        if (reply?.kind === "model") Object.assign(reply, { about: reply.about || "Only called tools", gated: false });
        this.tools.set(
          event.call_id,
          step("tool", event.name, subjectOf(event.arguments), { start: undefined, end: undefined }),
        );
        break;
      }
      case "approval_requested":
        this.beginWait(event.call_id, step("wait", "Approval", event.intent?.summary ?? ""));
        break;
      case "question_asked":
        this.beginWait(event.call_id, step("wait", "Question", event.text));
        break;
      case "run_paused":
        this.beginWait("", step("wait", "Paused", event.text));
        break;
      case "tool_started":
        Object.assign(this.tools.get(event.call_id) ?? {}, { start: time });
        break;
      case "tool_finished":
        this.endTool(event);
        break;
      case "run_finished":
        if (event.unanswered) this.withoutReply(event, event.error ? "Failed" : "Stopped", event.error);
        for (const wait of this.waits.values()) Object.assign(wait, { end: time, trouble: "Not answered" });
        this.finished = true;
        step("end", words(event.status), event.error);
        break;
    }
    this.mark = this.alive = time;
    this.startNextTool();
  }

  private show(event: Event) {
    if (event.type === "tool_output") {
      const tool = this.tools.get(event.call_id);
      if (!tool) return;
      tool.start ??= this.mark;
      tool.printed = ((tool.printed ?? "") + event.text).slice(-KEPT_OUTPUT);
    } else if (event.type === "text_delta") {
      if (!event.offset || !this.draft) [this.draft, this.drafted] = ["", 0];
      if (event.offset !== this.drafted) return;
      this.draft += event.text;
      this.drafted += [...event.text].length;
    }
  }

  /** A call that only reads has no event for its start, until its result says when that was. */
  private startNextTool() {
    const [next] = this.tools.values();
    if (next && !this.waits.size) next.start ??= this.mark;
  }

  /** Its time runs from when it first waited, although it is run again from the top each time that it wakes. */
  private park(event: EventOf<"call_parked">) {
    const tool = this.tools.get(event.call_id);
    if (!tool) return;
    tool.start ??= this.mark;
    tool.about ||= event.reason;
    tool.events = [...tool.events.filter(({ type }) => type !== "call_parked"), event];
  }

  private endTool(event: EventOf<"tool_finished">) {
    const tool = this.tools.get(event.call_id);
    if (!tool) return;
    this.tools.delete(event.call_id);
    const interrupted = event.status === "unknown" ? tool.start : undefined;
    const parked = eventOf(tool, "call_parked") && tool.start;
    tool.start = parked ?? Math.min(event.began ? Date.parse(event.began) : (interrupted ?? this.latest), this.latest);
    tool.end = this.latest;
    tool.trouble = TOOL_TROUBLE[event.status];
    tool.about ||= event.summary;
    tool.printed = undefined;
    tool.events.push(event);
  }

  /** The wait goes just before the call that it holds up. */
  private beginWait(callId: string, wait: Step) {
    wait.end = undefined;
    this.waits.set(callId, wait);
    const tool = this.tools.get(callId);
    if (!tool) return;
    tool.start = undefined;
    this.stored.pop();
    this.stored.splice(this.stored.lastIndexOf(tool), 0, wait);
  }

  private endWait(event: EventOf<"approval_decided" | "answered">, trouble?: string) {
    const wait = this.waits.get(event.call_id);
    if (!wait) return;
    this.waits.delete(event.call_id);
    Object.assign(wait, { end: this.latest, trouble }).events.push(event);
  }

  /** Takes back the discarded attempt that came just before this event, which tells what became of it. */
  private takeAttempt(event: Event): Step | undefined {
    const reset = eventOf(this.stored.at(-1), "message_reset");
    return reset?.seq === (event.seq ?? 0) - 1 ? this.stored.pop() : undefined;
  }

  private withoutReply(event: Event, trouble: string, error: string) {
    const attempt = this.takeAttempt(event);
    const call = this.compacting ? undefined : ++this.calls;
    this.stored.push({
      id: call ? `call-${call}` : `${event.seq}`,
      kind: "model",
      name: this.model,
      about: gist(error),
      start: attempt?.start ?? this.mark,
      end: this.latest,
      usage: attempt?.usage,
      trouble,
      call,
      events: [event],
    });
  }
}
