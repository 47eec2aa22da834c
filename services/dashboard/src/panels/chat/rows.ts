// Turns a session's events into the rows of its transcript. A row that changes is replaced, so the rest are not redrawn.
import type { Of } from "../../api/client";
import { count, visible } from "../../ui/format";
import { memoryNews } from "../memory/news";
import type { Sources } from "../research/citations";
import { indexName } from "../research/names";
import { gist } from "../runs/wording";
import { askedBy, hookNews, messageKey } from "../tasks/wording";

/** `partial` is what this page had shown of a reply that was taken back. */
export type Event = Of<"Event"> & { partial?: string };

export interface Call {
  called?: Of<"ToolCalled">;
  approval?: Of<"ApprovalRequested">;
  decision?: Of<"ApprovalDecided">;
  question?: Of<"QuestionAsked">;
  answer?: string;
  /** Nobody answered, and `answer` is what the model was told. */
  unanswered?: boolean;
  result?: Of<"ToolFinished">;
  /** What it waits for, other than a person. */
  parked?: string;
  agents?: Child[];
}

export type Child = Of<"ChildRef"> & { finished?: Of<"ChildFinished"> };

/** What a reply's citations and its standing are drawn from. */
export interface Evidence {
  sources?: Sources;
  /** It is no answer until a check passes it. */
  gated?: boolean;
  check?: Of<"AnswerChecked">;
}

export interface Turn {
  started?: Of<"RunStarted">;
  startedAt?: string;
  routes: Of<"RouteChosen">[];
  stopping?: boolean;
  /** It failed for want of evidence. */
  abstained?: boolean;
  /** The text of its last reply that had any. */
  answer?: string;
}

export type Sign =
  "plain" | "warning" | "skill" | "memory" | "file" | "compacted" | "local" | "route" | "agent" | "hook";

type Content =
  | { kind: "said"; text: string; input: string; images: Of<"ImageRef">[]; unread?: boolean }
  | ({ kind: "reply"; text: string; reasoning: string; growing?: boolean; remark?: string } & Evidence)
  | ({ kind: "call"; callId: string } & Call)
  | { kind: "note"; sign: Sign; text: string; detail?: string; skillId?: string }
  | { kind: "pause"; text: string; open: boolean }
  | { kind: "child"; asked: Of<"ChildAsked"> }
  | { kind: "message"; message: Of<"TeamMessage"> }
  | { kind: "end"; turn: Turn; finished: Of<"RunFinished">; at?: string }
  | { kind: "working"; doing: string };

export type Row = Content & { key: string; runId: string };
export type RowOf<Kind extends Row["kind"]> = Extract<Row, { kind: Kind }>;

export const SKILL_REASONS: Record<Of<"SkillActivated">["why"], string> = {
  "": "",
  named: "you named it",
  pinned: "pinned",
  loaded: "the model loaded it",
  guessed: "the best match for the request",
  trial: "the draft on trial",
};

const CUT: Partial<Record<Of<"AssistantMessage">["stop_reason"], string>> = {
  length: "The output limit cut this reply off.",
  filtered: "The provider's content filter stopped this reply.",
};

export function waitsForPerson(row: Row): boolean {
  if (row.kind === "pause") return row.open;
  if (row.kind === "child") return true;
  if (row.kind !== "call" || row.result) return false;
  return Boolean((row.approval && !row.decision) || (row.question && row.answer === undefined));
}

export function verdict({ expired, approved, arguments: edited, decided_by, reason }: Of<"ApprovalDecided">): string {
  if (expired) return "Nobody decided in time, which is a denial.";
  const word = !approved ? "Denied" : edited ? "Approved with edits" : "Approved";
  return `${word}${decided_by && ` by ${decided_by}`}${reason && `: ${reason}`}`;
}

/** The events may begin in the middle of a run. */
export class Rows {
  readonly list: Row[] = [];
  turn: Turn = { routes: [] };
  /** The latest run's calls that have no result, its pause, and what its child agents ask. */
  readonly open = new Set<string>();
  private readonly places = new Map<string, number>();
  private readonly unread: string[] = [];
  /** The key of the call that started each child run. */
  private readonly delegations = new Map<string, string>();
  private sources: Sources = new Map();

  get(key: string): Row | undefined {
    return this.list[this.places.get(key) ?? -1];
  }

  /** For a reply that comes now. */
  evidence(): Evidence {
    return { sources: this.sources, gated: this.turn.started?.gate === "enforced" };
  }

  add(event: Event) {
    switch (event.type) {
      case "run_started":
        this.turn = { started: event, startedAt: event.time, routes: [] };
        if (event.kind === "turn" || event.kind === "trial") {
          this.put(event, {
            kind: "said",
            text: event.command?.typed || event.prompt,
            input: event.input,
            images: event.images,
          });
          if (event.command)
            this.put(
              event,
              { kind: "note", sign: "plain", text: `What /${event.command.name} told the model`, detail: event.prompt },
              `${event.run_id} command`,
            );
        }
        return;
      case "steered":
        return this.steer(event, event.text, event.input, event.images);
      case "message": {
        const remark = event.cut_by_budget ? "A budget cut this reply off." : CUT[event.stop_reason];
        const { text, reasoning } = event;
        const evidence = this.evidence();
        if (text.trim() && !evidence.gated) this.turn.answer = text;
        if (text.trim() || reasoning.trim() || remark) {
          this.put(
            event,
            { kind: "reply", text, reasoning, remark, ...evidence },
            replyKey(event.run_id, event.message_id),
          );
        }
        return;
      }
      case "message_reset":
        if (event.partial && this.turn.stopping) {
          const remark = "Stopped here. This unfinished reply is not kept.";
          this.put(event, { kind: "reply", text: event.partial, reasoning: "", remark, ...this.evidence() });
        } else if (event.partial) this.note(event, "warning", "A reply broke off, and does not count.", event.partial);
        return;
      case "sources_given":
        this.sources = new Map([...this.sources, ...event.sources.map((source) => [source.number, source] as const)]);
        return;
      case "answer_checked": {
        this.turn.abstained = event.action === "abstained";
        const row = this.get(replyKey(event.run_id, event.message_id));
        if (row?.kind !== "reply") return;
        // An answer that the output limit cut into several replies is checked, and so shown, as one.
        let text = "";
        for (const id of event.earlier_message_ids) {
          const part = this.get(replyKey(event.run_id, id));
          if (part?.kind !== "reply") continue;
          text += part.text;
          this.put(event, { ...part, text: "", remark: undefined, gated: false }, part.key);
        }
        text += row.text;
        if (event.action === "passed") this.turn.answer = text;
        return this.put(event, { ...row, text, check: event }, row.key);
      }
      case "tool_called": {
        // Words that lead up to a call were never meant as the answer.
        const row = this.list.at(-1);
        if (row?.kind === "reply" && row.gated && !row.check) this.put(event, { ...row, gated: false }, row.key);
        return this.call(event, { called: event });
      }
      case "approval_requested":
        return this.call(event, { approval: event });
      case "approval_decided":
        return this.call(event, { decision: event });
      case "question_asked":
        return this.call(event, { question: event });
      case "tool_finished":
        return this.call(event, { result: event });
      case "run_paused":
        this.open.add(this.put(event, { kind: "pause", text: event.text, open: true }));
        return;
      case "answered":
        if (event.call_id) return this.call(event, { answer: event.text, unanswered: event.unanswered });
        this.endPause();
        // What is said to a paused run steers it.
        return event.text ? this.steer(event, event.text, "", []) : undefined;
      case "cancel_requested":
        this.turn.stopping = true;
        return this.endPause();
      case "run_finished":
        this.endPause();
        this.endAsking(() => true, "The run ended first.");
        this.put(event, { kind: "end", turn: this.turn, finished: event, at: event.time });
        this.turn = { routes: [] };
        return this.open.clear();
      default:
        this.addTeamsWord(event);
    }
  }

  private addTeamsWord(event: Event) {
    switch (event.type) {
      case "call_parked":
        return this.call(event, { parked: event.reason });
      case "children_started":
        for (const { run_id } of event.children) this.delegations.set(run_id, callKey(event));
        return this.call(event, { agents: event.children });
      case "child_finished": {
        const row = this.get(this.delegations.get(event.child_run_id) ?? "");
        if (row?.kind !== "call") return;
        const agents = row.agents?.map((each) =>
          each.run_id === event.child_run_id ? { ...each, finished: event } : each,
        );
        return this.put(event, { ...row, agents }, row.key);
      }
      case "child_asked":
        return this.open.add(this.put(event, { kind: "child", asked: event }));
      case "child_answered": {
        const { child_run_id, decision, ended } = event;
        const settles = ({ child_run_id: id, approval }: Of<"ChildAsked">) =>
          id === child_run_id && (ended || approval?.approval_id === decision?.approval_id);
        return this.endAsking(settles, decision ? verdict(decision) : ended ? "It ended first." : "Answered");
      }
      case "team_messages_read":
      case "team_messages_passed":
        // A broadcast has a copy for each reader, and one row.
        for (const message of event.messages) {
          this.put(event, { kind: "message", message }, `${event.run_id} message ${messageKey(message)}`);
        }
        return;
      case "hook_ran":
        if (!event.text) return;
        return this.note(event, ["blocked", "failed"].includes(event.outcome) ? "warning" : "hook", ...hookNews(event));
      default:
        this.addTerretsWord(event);
    }
  }

  /** What a child asked becomes a line that says what came of it. */
  private endAsking(settles: (asked: Of<"ChildAsked">) => boolean, outcome: string) {
    for (const key of this.open) {
      const row = this.get(key);
      if (row?.kind !== "child" || !settles(row.asked)) continue;
      const text = `${row.asked.label} asked: ${gist(askedBy(row.asked))} · ${outcome}`;
      this.put({ run_id: row.runId }, { kind: "note", sign: "agent", text: visible(text) }, key);
      this.open.delete(key);
    }
  }

  private addTerretsWord(event: Event) {
    switch (event.type) {
      case "route_chosen":
        if ((this.turn.routes.at(-1) ?? event).model !== event.model) {
          this.note(event, "route", `${event.model} took over. ${event.reason}`);
        } else if (!this.turn.routes.length && byTraits(event.choice)) {
          this.note(event, "route", `${event.model} has this turn. ${event.reason}`);
        }
        return this.turn.routes.push(event);
      case "searched": {
        const down = event.statuses.filter(({ state }) => state === "unavailable");
        const why = down.map(({ index, problem }) => `${index}: ${problem}`).join("\n");
        if (why)
          this.note(event, "warning", `Could not search ${down.map(({ index }) => indexName(index)).join(", ")}`, why);
        return;
      }
      case "research_ended":
        if (event.outcome !== "reported") this.turn.abstained = true;
        return;
      case "model_failed":
        return this.note(event, "warning", `${event.model} could not go on.`, event.error);
      case "notice":
        if (event.shared_by && !event.takeover) return this.note(event, "plain", `A notice for ${event.shared_by}`);
        return this.note(event, "warning", event.text);
      case "made_local_only":
        return this.note(
          event,
          "local",
          `${event.reason} From here on this chat uses only local models, and no network.`,
        );
      case "compacted": {
        const how = event.summarised ? "summarised" : "old tool output dropped";
        const text = `Compacted the context from ${count(event.tokens_before)} to ${count(event.tokens_after)} tokens (${how})`;
        return this.note(event, "compacted", text, event.summary);
      }
      case "skill_activated": {
        const { name, skill_id } = event.content?.skill ?? {};
        if (event.shared_by) return this.note(event, "skill", `Using the skill ${name}`);
        const text = `Using the skill ${name}: ${event.updated ? "its new version" : SKILL_REASONS[event.why]}`;
        return this.put(event, { kind: "note", sign: "skill", text, skillId: skill_id });
      }
      case "memories_recalled":
      case "memory_changed":
      case "scratchpad_written": {
        const told = memoryNews(event);
        return told && this.note(event, "memory", told.text, told.detail);
      }
      case "skill_dropped":
        return this.note(
          event,
          "skill",
          `Dropped the skill ${event.skill?.name}${event.by_user ? "" : `: ${event.reason}`}`,
        );
      case "context_added":
        if (event.kind === "attachment") this.note(event, "file", `Attached ${event.path}`, event.text);
        if (event.kind === "instructions")
          this.note(event, "file", `Read the instructions in ${event.path}`, event.text);
        if (event.kind === "restored")
          this.note(event, "plain", "Told the model of the files that you put back", event.text);
        if (event.kind === "steering") {
          const row = this.get(this.unread.shift() ?? "");
          if (row?.kind === "said") this.put(event, { ...row, unread: false }, row.key);
        }
    }
  }

  private steer(event: Event, text: string, input: string, images: Of<"ImageRef">[]) {
    this.unread.push(this.put(event, { kind: "said", text, input, images, unread: true }));
  }

  private note(event: Event, sign: Sign, text: string, detail?: string) {
    this.put(event, { kind: "note", sign, text, detail });
  }

  private call(event: Event & { call_id: string }, news: Call) {
    const key = callKey(event);
    // A call that began on an older page gets its row when that comes, unless a person must see it now.
    if (!this.get(key) && !(news.called || news.approval || news.question)) return;
    this.put(event, { ...this.get(key), kind: "call", callId: event.call_id, ...news }, key);
    if (news.result) this.open.delete(key);
    else this.open.add(key);
  }

  private endPause() {
    for (const key of this.open) {
      const row = this.get(key);
      if (row?.kind !== "pause") continue;
      this.put({ run_id: row.runId }, { ...row, open: false }, key);
      this.open.delete(key);
    }
  }

  private put(event: { run_id: string; seq?: number }, content: Content, key = `${event.run_id} ${event.seq}`) {
    const place = this.places.get(key) ?? this.list.length;
    this.places.set(key, place);
    this.list[place] = { ...content, key, runId: event.run_id };
    return key;
  }
}

function callKey({ run_id, call_id }: { run_id: string; call_id: string }): string {
  return `${run_id} call ${call_id}`;
}

/** The same while a reply grows and once it is stored, so that its row stays in place. */
export function replyKey(runId: string, messageId: string): string {
  return `${runId} reply ${messageId}`;
}

/** Whether a measured trait decided a choice, which the user would otherwise not expect. */
function byTraits(choice?: Of<"Choice">): boolean {
  if (!choice || choice.exploring) return false;
  return choice.on_trial || !["", choice.model].includes(choice.without_traits);
}
