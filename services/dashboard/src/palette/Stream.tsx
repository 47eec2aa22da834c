// A streaming action's events as they come. Its connection lasts only while they are on show.
import { createParser } from "eventsource-parser";
import { useEffect, useState } from "react";
import { words } from "../ui/format";
import { Status } from "../ui/Marks";
import { Problem } from "../ui/States";
import { type Action, type Fields, openAction } from "./manifest";
import { Answer, type Sent } from "./Result";
import style from "./Result.module.css";
import { Details, gist } from "./Value";

const KEPT = 500;

export function Stream({ action, request, buttons }: Sent) {
  const [{ events, count }, setHeard] = useState({ events: [] as Fields[], count: 0 });
  const [end, setEnd] = useState<"ended" | Error>();
  useEffect(() => {
    const stop = new AbortController();
    const hear = (event: Fields) =>
      setHeard(({ events, count }) => ({ events: [...events.slice(1 - KEPT), event], count: count + 1 }));
    listen(action, request, hear, stop.signal).then(
      () => setEnd("ended"),
      (error) => stop.signal.aborted || setEnd(error),
    );
    return () => stop.abort();
  }, [action, request]);
  const state = end ? <Status tone="neutral">Ended</Status> : <Status tone="good">Following</Status>;
  return (
    <Answer
      json={() => events.map((event) => JSON.stringify(event)).join("\n")}
      note={end instanceof Error ? <Problem error={end} /> : <span role="status">{state}</span>}
      buttons={buttons}
    >
      {count > KEPT && (
        <p className="muted">
          The last {KEPT} of {count.toLocaleString()} events.
        </p>
      )}
      <ol>
        {events.map((event, place) => (
          <Heard key={`${count - events.length + place}`} event={event} />
        ))}
      </ol>
    </Answer>
  );
}

function Heard({ event: { type, ...fields } }: { event: Fields }) {
  const [opened, setOpened] = useState(false);
  const { run_id: _run, session_id: _session, time: _time, ...telling } = fields;
  return (
    <li className={style.event}>
      <details onToggle={({ currentTarget }) => setOpened(currentTarget.open)}>
        <summary>
          <strong>{words(`${type ?? "event"}`)}</strong> <span className="muted">{gist(telling)}</span>
        </summary>
        <div className={style.nested}>{opened && <Details fields={fields} />}</div>
      </details>
    </li>
  );
}

async function listen(action: Action, request: Fields, hear: (event: Fields) => void, signal: AbortSignal) {
  const response = await openAction(action, request, signal);
  const reader = (response.body as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream()).getReader();
  const lost = new Error("The connection was lost before the stream had ended.");
  let ended = false;
  const parser = createParser({
    onEvent: ({ data }) => hear(JSON.parse(data)),
    onComment: (comment) => {
      ended ||= comment === "end";
    },
  });
  while (!ended) {
    const piece = await reader.read().catch(() => undefined);
    if (!piece || piece.done) throw lost;
    parser.feed(piece.value);
  }
}
