// Says what would happen to a call, and which rule or mode is behind that.
import { useMutation } from "@tanstack/react-query";
import { type FormEvent, useState } from "react";
import { call, type Of, type Request } from "../../api/client";
import { Button } from "../../ui/Button";
import { Checkbox, Field, Input, Select } from "../../ui/Form";
import { words } from "../../ui/format";
import { Badge, Ticks, type Tone } from "../../ui/Marks";
import { Card, Section } from "../../ui/Page";
import { Problem } from "../../ui/States";
import { PlaceSelect, placeFields, usePlaces } from "./places";
import { Risk } from "./Request";
import style from "./Rules.module.css";
import { approvers, sentence, spelled } from "./wording";

type Verdict = Of<"Explanation">["verdict"];
type Asked = Omit<Request<"ExplainCall">, "workspace_id">;

export const VERDICT_TONES: Record<Verdict, Tone> = { "": "neutral", allow: "good", ask: "warn", deny: "bad" };
const OUTCOMES: Record<Verdict, string> = {
  "": "",
  allow: "It would run",
  ask: "It would ask",
  deny: "It would be refused",
};
const TOOLS = {
  shell: "Run a command",
  read_file: "Read a file",
  write_file: "Change a file",
  fetch_page: "Fetch a page",
};
const SUBJECTS: Record<string, string> = { shell: "Command", fetch_page: "Address" };
const MODES = ["ask", "accept-edits", "accept-all", "plan"] as const;

export function Explain({ start }: { start: string }) {
  const { usual } = usePlaces();
  const [tool, setTool] = useState("shell");
  const [chosen, setPlace] = useState(start);
  const place = chosen || usual;
  const explain = useMutation({
    mutationFn: async (asked: Asked) => {
      const { session_id } = placeFields(place);
      const workspace_id = session_id ? (await call("GetSession", { session_id })).workspace_id : place;
      return call("ExplainCall", { ...asked, workspace_id, session_id });
    },
  });
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const [text, mode] = [String(form.get("text")), MODES.find((each) => each === form.get("mode"))];
    const reach = { network: form.has("network"), git_write: form.has("git_write"), read_only: form.has("read_only") };
    const named = tool === "fetch_page" ? { url: text } : { path: text };
    explain.mutate(tool === "shell" ? { mode, command: text, ...reach } : { mode, tool, ...named });
  }
  return (
    <Section title="Explain a call" note="See what would happen, and why. Nothing runs.">
      <Card className="stack">
        {place ? (
          <form className="stack" onSubmit={submit} onChange={() => explain.reset()}>
            <div className={style.fields}>
              <Field label="Call">
                <Select value={tool} onChange={({ target }) => setTool(target.value)}>
                  {Object.entries(TOOLS).map(([name, label]) => (
                    <option key={name} value={name}>
                      {label}
                    </option>
                  ))}
                </Select>
              </Field>
              <Field label="Made in">
                <PlaceSelect value={place} onChange={({ target }) => setPlace(target.value)} />
              </Field>
              <Field label="Mode">
                <Select name="mode">
                  {MODES.map((mode) => (
                    <option key={mode} value={mode}>
                      {words(mode)}
                    </option>
                  ))}
                </Select>
              </Field>
            </div>
            <Field label={`${SUBJECTS[tool] ?? "Path"} to explain`}>
              <Input name="text" className={style.code} autoCapitalize="off" required />
            </Field>
            <div className={style.options}>
              {tool === "shell" && (
                <>
                  <Checkbox name="network">Uses the network</Checkbox>
                  <Checkbox name="git_write">Changes .git</Checkbox>
                  <Checkbox name="read_only">Read-only</Checkbox>
                </>
              )}
              <Button type="submit" busy={explain.isPending}>
                Explain
              </Button>
            </div>
            <Problem error={explain.error} />
          </form>
        ) : (
          <p className="muted">A call is judged in a workspace, and you have none yet.</p>
        )}
        <div role="status" className={style.answer}>
          {explain.data && <Answer explanation={explain.data} />}
        </div>
      </Card>
    </Section>
  );
}

function Answer({ explanation: { verdict, reason, parts, assessment, notes } }: { explanation: Of<"Explanation"> }) {
  const concerns = verdict === "ask" ? (assessment?.concerns ?? []) : [];
  return (
    <div className="stack">
      <div className="row wrap">
        <strong>
          {OUTCOMES[verdict]} {verdict === "ask" && approvers(assessment)}
        </strong>
        {verdict === "ask" && <Risk assessment={assessment} />}
      </div>
      {[reason, ...concerns, ...notes].filter(Boolean).map((line) => (
        <p key={line} className="muted">
          <Ticks text={sentence(line)} />
        </p>
      ))}
      <ul className={style.lines} aria-label="Parts">
        {parts.map((part, place) => (
          <li key={place}>
            <span className={style.verdict}>
              <Badge tone={VERDICT_TONES[part.verdict]}>{words(part.verdict)}</Badge>
            </span>
            <div className="grow">
              <code>{spelled(part.text)}</code>
              <small>
                <Ticks text={sentence(part.reason)} />
              </small>
            </div>
          </li>
        ))}
      </ul>
    </div>
  );
}
