// An action's answer, shown by its kind.
import { useMutation } from "@tanstack/react-query";
import { CircleCheck } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Button } from "../ui/Button";
import { Code } from "../ui/Code";
import { Diff } from "../ui/Diff";
import { Choices } from "../ui/Form";
import { Empty, Problem } from "../ui/States";
import { type Action, callAction, type Fields, isFields } from "./manifest";
import { wasMade } from "./opened";
import frame from "./Palette.module.css";
import style from "./Result.module.css";
import { Details, Rows, Save } from "./Value";

export interface Sent {
  action: Action;
  request: Fields;
  buttons: ReactNode;
}

const FORMS = [
  ["readable", "Readable"],
  ["json", "JSON"],
] as const;

const focus = (element: HTMLElement | null) => element?.focus();

/** The frame of any result, which can also show it as JSON. */
export function Answer(props: { json: () => string; note?: ReactNode; buttons: ReactNode; children: ReactNode }) {
  const [form, setForm] = useState<(typeof FORMS)[number][0]>("readable");
  return (
    <div className={frame.step}>
      <section ref={focus} className={frame.body} aria-label="Result" tabIndex={0}>
        <div className={style.result}>
          {form === "json" ? <Code text={props.json()} language="json" wrap /> : props.children}
        </div>
      </section>
      <div className={frame.footer}>
        <Choices label="Show as" value={form} options={FORMS} onChange={setForm} />
        <span className={frame.outcome}>{props.note}</span>
        {props.buttons}
      </div>
    </div>
  );
}

export function Result({ action, request, first, buttons }: Sent & { first: Fields }) {
  const [pages, setPages] = useState([first]);
  const next = action.effect === "reads" && nextPage(action, pages.at(-1) ?? first);
  const more = useMutation({
    mutationFn: (page: Fields) => callAction(action, { ...request, ...page }),
    onSuccess: (page) => setPages([...pages, page]),
  });
  const note = next && (
    <>
      <Problem error={more.error} />
      <Button busy={more.isPending} onClick={() => more.mutate(next)}>
        Show more
      </Button>
    </>
  );
  return (
    <Answer json={() => pages.map((page) => JSON.stringify(page, null, 2)).join("\n")} note={note} buttons={buttons}>
      {action.effect !== "reads" && wasMade(first) && (
        <p className={style.done}>
          <CircleCheck /> Done
        </p>
      )}
      <Shown kind={action.output} pages={pages} />
    </Answer>
  );
}

/** The fields that ask for what follows this page. */
function nextPage(action: Action, page: Fields): Fields | undefined {
  const { next_cursor, next_offset, total_bytes = Number.POSITIVE_INFINITY, more, events } = page;
  const ways: [string, unknown][] = [
    ["cursor", next_cursor],
    ["offset", Number(next_offset) < Number(total_bytes) && next_offset],
    ["after_seq", more && Array.isArray(events) && events.at(-1)?.seq],
  ];
  const way = ways.find(([field, value]) => value && action.arguments.some(({ name }) => name === field));
  return way && Object.fromEntries([way]);
}

function Shown({ kind, pages }: { kind: Action["output"]; pages: Fields[] }) {
  const { next_cursor: _cursor, next_offset: _offset, ...last } = pages.at(-1) ?? {};
  const joined = (name: string) => pages.flatMap((page) => page[name]);
  const rest = (...shown: string[]) => (
    <Details fields={Object.fromEntries(Object.entries(last).filter(([name]) => !shown.includes(name)))} />
  );
  const list = Object.keys(last).find((name) => Array.isArray(last[name])) ?? "";
  switch (kind) {
    case "table": {
      const rows = joined(list).map((row) => (isFields(row) ? row : { name: row }));
      return (
        <>
          {rows.length ? <Rows name={list} rows={rows} /> : <Empty title={`No ${list.replaceAll("_", " ")}`} />}
          {rest(list)}
        </>
      );
    }
    case "text": {
      const text = joined("text").join("");
      return (
        <>
          {text ? <Code text={text} wrap /> : <Empty title="No text" />}
          {rest("text")}
        </>
      );
    }
    case "diff": {
      const files = joined("files").filter(isFields);
      const withoutDiff = files.filter((file) => !file.diff);
      return (
        <>
          {rest("files")}
          <Diff diff={files.map((file) => file.diff).join("")} />
          {withoutDiff.length > 0 && <Rows name="files" rows={withoutDiff} />}
          {!files.length && <Empty title="No changes" />}
        </>
      );
    }
    case "image":
      return (
        <>
          <img className={style.image} src={`data:${last.media_type};base64,${last.data}`} alt="What was asked for" />
          {rest("data")}
          <div>
            <Save name={`${last.media_type}`.replace("/", ".")} data={`${last.data}`} />
          </div>
        </>
      );
    default:
      return rest();
  }
}
