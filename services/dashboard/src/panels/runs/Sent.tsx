// What the model was sent at one step. What it had been sent before is folded.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ChevronLeft, ChevronRight, Download, ScanText } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link, useSearchParams } from "wouter";
import { call, type Of } from "../../api/client";
import { Button } from "../../ui/Button";
import { download } from "../../ui/download";
import { Select } from "../../ui/Form";
import { count, plural, visible } from "../../ui/format";
import { Badge } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Exact, Part, Pictures } from "./parts";
import style from "./Sent.module.css";
import type { Steps } from "./steps";
import { gist } from "./wording";

const FIRST_MESSAGES = 100;
const OPEN_MESSAGES = 12;

type Message = Of<"ChatMessage">;

export function Sent({ runId, steps }: { runId: string; steps: Steps }) {
  const [query, setQuery] = useSearchParams();
  const calls = steps.list().filter(({ call }) => call);
  // A run that goes on does not pull the page from under its reader.
  const [latest] = useState(calls.length || 1);
  const step = Math.max(Math.trunc(Number(query.get("step"))), 0) || latest;
  const sent = useQuery({
    queryKey: ["GetSent", runId, step, { ended: step <= steps.calls }],
    queryFn: ({ signal }) => call("GetSent", { run_id: runId, step }, signal),
    enabled: calls.length > 0,
    meta: { fixed: true },
    placeholderData: keepPreviousData,
    gcTime: 30_000,
  });
  if (!calls.length) return <Empty icon={ScanText} title="No model has been sent anything" />;
  const go = (to: number) => to >= 1 && to <= calls.length && setQuery({ step: `${to}` }, { replace: true });
  const { data } = sent;
  return (
    <>
      <div className="row wrap">
        <Button icon={ChevronLeft} label="Previous call" onClick={() => go(step - 1)} />
        <Select aria-label="Model call" value={step} onChange={({ target }) => go(Number(target.value))}>
          {calls.map(({ call }) => (
            <option key={call} value={call}>
              Call {call} of {calls.length}
            </option>
          ))}
        </Select>
        <Button icon={ChevronRight} label="Next call" onClick={() => go(step + 1)} />
        <p className={style.to}>
          {data && (
            <>
              to {data.model} · <Link href={`/runs/${runId}/steps/call-${data.step}`}>In the timeline</Link>
            </>
          )}
        </p>
        {data && (
          <Button
            icon={Download}
            onClick={() => download(`${runId}-sent-${data.step}.json`, [JSON.stringify(data, null, 2)])}
          >
            Download
          </Button>
        )}
      </div>
      <Loaded query={sent}>
        {(shown) => (
          <div key={shown.step} className={style.sent} aria-busy={sent.isPlaceholderData}>
            {shown.inputs.map((input, place) => (
              <Input key={place} sent={shown} input={input} place={place} />
            ))}
            <p className="muted">
              {shown.unanswered && "There is no reply to this request, and it may not have reached the provider. "}
              {shown.tools_as_text
                ? "This model has no native tool calls, so the router turned tools, calls and results into plain text."
                : "The router then put this in the provider’s own format, which joins messages that follow each other from one speaker."}
            </p>
          </div>
        )}
      </Loaded>
    </>
  );
}

function Input({ sent, input, place }: { sent: Of<"Sent">; input: Of<"ModelInput">; place: number }) {
  const { system, tools, examples, messages } = input;
  const [old, fresh] = [messages.slice(0, sent.same_messages), messages.slice(sent.same_messages)];
  const piece = sent.inputs.length > 1 ? `, piece ${place + 1} of ${sent.inputs.length}` : "";
  const isNew = (same: boolean) => !same && !sent.summary && <Badge tone="accent">New</Badge>;
  return (
    <>
      <Section title={sent.summary ? `Request for a summary${piece}` : "What it starts from"}>
        <div className={style.folds}>
          <Fold name="System prompt" about={plural(system.length, "character")} mark={isNew(sent.same_system)}>
            <Exact text={system} />
          </Fold>
          {tools.length > 0 && (
            <Fold
              name={plural(tools.length, "tool")}
              about={tools.map(({ name }) => name).join(", ")}
              mark={isNew(sent.same_tools)}
            >
              <div className={style.folds}>
                {tools.map(({ name, description, parameters }) => (
                  <Fold key={name} name={name} about={description}>
                    <p>{description}</p>
                    <Exact text={JSON.stringify(JSON.parse(parameters), null, 2)} language="json" />
                  </Fold>
                ))}
              </div>
            </Fold>
          )}
          {examples.length > 0 && (
            <Fold name="Worked examples" about={plural(examples.length, "message")} mark={isNew(sent.same_tools)}>
              <Messages messages={examples} />
            </Fold>
          )}
          {old.length > 0 && (
            <Fold name={plural(old.length, "earlier message")} about="as in the call before">
              <Messages messages={old} />
            </Fold>
          )}
          {sent.summary && messages.map((message, place) => <OneMessage key={place} message={message} open />)}
        </div>
      </Section>
      {!sent.summary && (
        <Section title="New in this call">
          {fresh.length ? <Messages messages={fresh} open /> : <p className="muted">No message is new.</p>}
        </Section>
      )}
    </>
  );
}

function Messages({ messages, open }: { messages: Message[]; open?: boolean }) {
  const [shown, setShown] = useState(FIRST_MESSAGES);
  const first = Math.max(messages.length - shown, 0);
  return (
    <>
      {first > 0 && (
        <Button look="quiet" onClick={() => setShown(shown * 5)}>
          Show earlier ones ({count(first)} left)
        </Button>
      )}
      <div className={style.folds}>
        {messages.slice(first).map((message, place) => (
          <OneMessage key={first + place} message={message} open={open && messages.length <= OPEN_MESSAGES} />
        ))}
      </div>
    </>
  );
}

function OneMessage({ message, open }: { message: Message; open?: boolean }) {
  const { speaker, text, reasoning, tool_calls, tool_name, failed, images } = message;
  return (
    <Fold
      name={speaker === "tool" ? `Result of ${tool_name}` : speaker === "user" ? "User" : "Assistant"}
      about={gist(text) || tool_calls.map(({ name }) => name).join(", ")}
      mark={failed && <Badge tone="bad">Failed</Badge>}
      startOpen={open}
    >
      {reasoning && (
        <Part name="Reasoning">
          <Exact text={reasoning} short />
        </Part>
      )}
      {text && <Exact text={text} short />}
      {tool_calls.map(({ call_id, name, arguments: json }) => (
        <Part key={call_id} name={`Calls ${visible(name)}`}>
          <Exact text={json} language="json" short />
        </Part>
      ))}
      <Pictures images={images.flatMap(({ stored }) => stored ?? [])} />
    </Fold>
  );
}

interface FoldProps {
  name: string;
  /** Shown while it is folded. */
  about: string;
  mark?: ReactNode;
  startOpen?: boolean;
  children: ReactNode;
}

function Fold({ name, about, mark, startOpen = false, children }: FoldProps) {
  const [open, setOpen] = useState(startOpen);
  return (
    <div className={style.fold}>
      <button type="button" className="row" aria-expanded={open} onClick={() => setOpen(!open)}>
        <ChevronRight />
        <strong className="clip">{visible(name)}</strong> {mark}{" "}
        {!open && <span className="muted clip grow">{visible(about)}</span>}
      </button>
      {open && <div className="stack">{children}</div>}
    </div>
  );
}
