// One file's conflict, side by side. A person picks a side for each clash or for all, or writes the result.
import { Pencil } from "lucide-react";
import { useMemo, useState } from "react";
import { Link, useLocation } from "wouter";
import type { Of, Request } from "../../api/client";
import { useChange, useMay, useRead } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Code, Source } from "../../ui/Code";
import { languageOf } from "../../ui/Diff";
import { Choices, Field, TextArea } from "../../ui/Form";
import { plural, visible } from "../../ui/format";
import { Page } from "../../ui/Page";
import { Loaded, Problem } from "../../ui/States";
import { CONFLICTS, tellOfMerge } from "./Conflicts";
import { type Choice, chosen, type Piece, readMarkers } from "./markers";
import style from "./Tasks.module.css";

const CONTEXT_LINES = 3;
const SIDES = [
  ["ours", "Workspace"],
  ["theirs", "Agent"],
] as const;
const CHOICES = [...SIDES, ["both", "Both"]] as const;

export function ConflictPage({ conflictId }: { conflictId: string }) {
  const query = useRead("GetConflict", { conflict_id: conflictId });
  return (
    <Page title={visible(query.data?.conflict?.path ?? "Conflict")} parent={CONFLICTS}>
      <Loaded query={query}>
        {(detail) => detail.conflict && <Resolver key={detail.text} detail={detail} conflict={detail.conflict} />}
      </Loaded>
    </Page>
  );
}

function Resolver({ detail, conflict }: { detail: Of<"MergeConflictDetail">; conflict: Of<"MergeConflict"> }) {
  const { conflict_id, key, label, reason, agent_at_work } = conflict;
  const [, go] = useLocation();
  const resolve = useChange("ResolveConflict");
  const may = useMay("member") && !agent_at_work;
  const pieces = useMemo(() => readMarkers(detail.text), [detail.text]);
  const [choices, setChoices] = useState<Record<number, Choice | "">>({});
  const [edit, setEdit] = useState<string>();
  const language = languageOf(conflict.path);
  const left = pieces?.filter((piece, place) => typeof piece !== "string" && !choices[place]).length ?? 0;
  const result = pieces?.map((piece, place) => written(piece, choices[place])).join("") ?? detail.text;
  // A text box gives every line end as LF.
  const crlf = detail.text.includes("\r\n");
  const send = (how: Omit<Request<"ResolveConflict">, "conflict_id">) =>
    resolve.mutateAsync({ conflict_id, ...how }).then(
      (merge) => {
        tellOfMerge(merge);
        go(CONFLICTS[0]);
      },
      // It is shown beside the buttons.
      () => {},
    );
  return (
    <div className="stack">
      <p>
        {key.startsWith("tsk_") ? <Link href={`/tasks/${key}`}>{visible(label)}</Link> : visible(label)}:{" "}
        {visible(reason)}
      </p>
      {agent_at_work && (
        <p className="muted">Its agent is at work on this. You can resolve it once that has stopped.</p>
      )}
      {edit !== undefined ? (
        <Field label="The file as it is to be" hint="Leave no conflict markers in it.">
          <TextArea
            className={style.editor}
            spellCheck={false}
            autoFocus
            value={edit}
            onChange={({ target }) => setEdit(target.value)}
          />
        </Field>
      ) : pieces ? (
        <div className={style.merge}>
          {pieces.map((piece, place) =>
            typeof piece === "string" ? (
              <Agreed key={place} text={piece} language={language} first={!place} last={place === pieces.length - 1} />
            ) : (
              <div key={place} className={style.clash}>
                <div className={style.sides}>
                  {SIDES.map(([side, name]) => (
                    <div key={side} data-side={side} data-dropped={![undefined, side, "both"].includes(choices[place])}>
                      <strong>{name}</strong>
                      {piece[side] ? (
                        <pre>
                          <Source text={piece[side]} language={language} />
                        </pre>
                      ) : (
                        <p>No lines</p>
                      )}
                    </div>
                  ))}
                </div>
                {may && (
                  <div className={style.keep}>
                    Keep
                    <Choices<Choice | "">
                      label={`What to keep of clash ${(place + 1) / 2}`}
                      value={choices[place] ?? ""}
                      options={CHOICES}
                      onChange={(choice) => setChoices({ ...choices, [place]: choice })}
                    />
                  </div>
                )}
              </div>
            ),
          )}
        </div>
      ) : (
        <div className={style.pair}>
          {SIDES.map(([side, name]) => (
            <div key={side} className="stack">
              <strong>{name}</strong>
              <Whole side={detail[side]} language={language} />
            </div>
          ))}
        </div>
      )}
      {may && (
        <div className="row wrap">
          {edit !== undefined ? (
            <>
              <Button
                look="primary"
                busy={resolve.isPending}
                onClick={() => send({ take: "text", text: crlf ? edit.replace(/\r?\n/g, "\r\n") : edit })}
              >
                Resolve
              </Button>
              <Button onClick={() => setEdit(undefined)}>Drop the edit</Button>
            </>
          ) : (
            <>
              {pieces && (
                <Button
                  look="primary"
                  disabled={left > 0}
                  busy={resolve.isPending}
                  onClick={() => send({ take: "text", text: result })}
                >
                  {left ? `${plural(left, "choice")} left` : "Resolve"}
                </Button>
              )}
              {detail.text && (
                <Button icon={Pencil} onClick={() => setEdit(result)}>
                  Edit
                </Button>
              )}
              <Button disabled={resolve.isPending} onClick={() => send({ take: "ours" })}>
                Take the workspace's
              </Button>
              <Button disabled={resolve.isPending} onClick={() => send({ take: "theirs" })}>
                Take the agent's
              </Button>
            </>
          )}
          <Problem error={resolve.error} />
        </div>
      )}
      {detail.base?.exists && (
        <details className={style.details}>
          <summary>What both started from</summary>
          <Whole side={detail.base} language={language} />
        </details>
      )}
    </div>
  );
}

function written(piece: Piece, choice: Choice | "" | undefined): string {
  if (typeof piece === "string") return piece;
  return choice ? chosen(piece, choice) : `<<<<<<< workspace\n${piece.ours}=======\n${piece.theirs}>>>>>>> clone\n`;
}

function Whole({ side, language }: { side?: Of<"ConflictSide">; language: string }) {
  if (!side?.exists) return <p className="muted">It has no such file.</p>;
  if (side.withheld) return <p className="muted">Not shown: {side.withheld}.</p>;
  return <Code text={side.text} language={language} wrap />;
}

/** Lines that merge cleanly: those next to a clash, and the rest on request. */
function Agreed({ text, language, first, last }: { text: string; language: string; first: boolean; last: boolean }) {
  const [whole, setWhole] = useState(false);
  const lines = text.split(/(?<=\n)/);
  const [from, to] = [first ? 0 : CONTEXT_LINES, lines.length - (last ? 0 : CONTEXT_LINES)];
  const block = (part: string[]) =>
    part.join("") && (
      <pre>
        <Source text={part.join("")} language={language} />
      </pre>
    );
  if (whole || to - from < 2) return block(lines);
  return (
    <>
      {block(lines.slice(0, from))}
      <button type="button" className={style.skipped} onClick={() => setWhole(true)}>
        Show {plural(to - from, "line")} that merge cleanly
      </button>
      {block(lines.slice(to))}
    </>
  );
}
