// What a chat has going on, above its composer: to-dos, background commands, skills in use and the context.
import { ListChecks, RotateCw, SquareTerminal, WandSparkles, X } from "lucide-react";
import { useState } from "react";
import { call, type Of } from "../../api/client";
import { useMay, useRead } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { bytes, cost, count, percent, plural, visible, words } from "../../ui/format";
import { Status as Dot } from "../../ui/Marks";
import { Popover } from "../../ui/Menu";
import { Facts } from "../../ui/Page";
import { Loaded, Problem } from "../../ui/States";
import { skillUrl } from "../skills/links";
import style from "./Chat.module.css";
import { BesideLink, FoldLine } from "./parts";
import { SKILL_REASONS } from "./rows";
import { Todos } from "./Todos";

const TAIL_BYTES = 32_000;

type Props = { session: Of<"Session"> };

export function Status({ session }: Props) {
  const [open, setOpen] = useState(false);
  const { todos } = session;
  const done = todos.filter((todo) => todo.status === "done").length;
  const next = todos.find((todo) => todo.status === "in_progress") ?? todos.find((todo) => todo.status === "pending");
  return (
    <>
      {open && todos.length > 0 && (
        <section className={style.todos} aria-label="To-dos" tabIndex={0}>
          <Todos todos={todos} />
        </section>
      )}
      <div className={style.status}>
        <div className="grow">
          {todos.length > 0 && (
            <FoldLine open={open} onClick={() => setOpen(!open)}>
              <ListChecks />
              <span className="clip">
                {done} of {todos.length} done{next && `: ${next.text}`}
              </span>
            </FoldLine>
          )}
        </div>
        <Background session={session} />
        {session.skills.length > 0 && !session.shared_by && <Skills session={session} />}
        {session.context > 0 && <Context session={session} />}
      </div>
    </>
  );
}

function Background({ session: { session_id } }: Props) {
  const listed = useRead("ListBackgroundCommands", { session_id });
  const commands = listed.data?.commands ?? [];
  const running = commands.filter((command) => command.running).length;
  if (!commands.length)
    return <Problem error={listed.error && `Background commands are unknown. ${listed.error.message}`} />;
  const button = (
    <Button look="quiet" icon={SquareTerminal} onClick={() => listed.refetch()}>
      {running ? `${running} running` : `${commands.length} ended`}
    </Button>
  );
  return (
    <Popover label="Background commands" align="end" button={button}>
      <div className={style.sheet}>
        <strong>Background commands</strong>
        {commands.map((command) => (
          <Command key={command.command_id} sessionId={session_id} command={command} recheck={listed.refetch} />
        ))}
      </div>
    </Popover>
  );
}

interface CommandProps {
  sessionId: string;
  command: Of<"BackgroundCommand">;
  recheck: () => unknown;
}

function Command({ sessionId, command, recheck }: CommandProps) {
  const [open, setOpen] = useState(false);
  const may = useMay("member");
  const ids = { session_id: sessionId, command_id: command.command_id };
  const output = useRead("ReadBackgroundOutput", { ...ids, offset: -TAIL_BYTES }, { enabled: open });
  const { running, exit_code, ending } = command;
  return (
    <div>
      <div className="row">
        <div className="grow">
          <FoldLine open={open} onClick={() => setOpen(!open)}>
            <code className="clip">{visible(command.command)}</code>
          </FoldLine>
        </div>
        <Dot tone={running ? "accent" : exit_code ? "bad" : "neutral"}>
          {running ? "Running" : exit_code === undefined ? words(ending) : `Exit ${exit_code}`}
        </Dot>
        {running && open && (
          <Button icon={RotateCw} label="Read the latest output" onClick={() => [output.refetch(), recheck()]} />
        )}
        {running && may && <Action run={() => call("StopBackgroundCommands", ids)}>Stop</Action>}
      </div>
      {open && (
        <Loaded query={output}>
          {({ text, offset, total_bytes }) => (
            <>
              {offset > 0 && (
                <small className="muted">
                  The last {bytes(total_bytes - offset)} of {bytes(total_bytes)}
                </small>
              )}
              {text ? <Code text={text} short wrap /> : <p className="muted">It has printed nothing.</p>}
            </>
          )}
        </Loaded>
      )}
    </div>
  );
}

function Skills({ session: { session_id, workspace_id, skills } }: Props) {
  const may = useMay("member");
  const button = (
    <Button look="quiet" icon={WandSparkles}>
      {plural(skills.length, "skill")}
    </Button>
  );
  return (
    <Popover label="Skills in use" align="end" button={button}>
      <div className={style.sheet}>
        <strong>Skills in use</strong>
        {skills.map(({ skill, why, tokens, allowed_tools }) => (
          <div key={skill?.name} className="row wrap">
            <div className="grow">
              <p>
                <BesideLink href={skillUrl(skill?.skill_id ?? "", workspace_id)}>{skill?.name}</BesideLink>
              </p>
              <small className="muted">
                {words(SKILL_REASONS[why])}, about {plural(tokens, "token")}
                {allowed_tools.length > 0 && `. It allows only ${allowed_tools.join(", ")}`}
              </small>
            </div>
            {may && (
              <Action
                icon={X}
                label={`Drop ${skill?.name}`}
                run={async () => {
                  await call("DropSkill", { session_id, name: skill?.name });
                  // This button is about to go, and with the last skill the whole list.
                  document.querySelector<HTMLElement>("[aria-label=Conversation]")?.focus({ preventScroll: true });
                }}
              />
            )}
          </div>
        ))}
      </div>
    </Popover>
  );
}

function Context({ session }: Props) {
  const share = Math.min(session.context_used / session.context, 1);
  const parts = session.context_parts.filter(({ tokens }) => tokens > 0);
  const button = (
    <Button look="quiet">
      <svg viewBox="0 0 16 16" className={style.ring} aria-hidden="true">
        <circle cx="8" cy="8" r="6" />
        <circle cx="8" cy="8" r="6" pathLength={1} strokeDasharray={`${share} 1`} />
      </svg>
      {percent(share)} of context
    </Button>
  );
  return (
    <Popover label="Context and cost" align="end" button={button}>
      <div className={style.sheet}>
        <strong>
          {count(session.context_used)} of {count(session.context)} tokens in {session.model}
        </strong>
        <Facts facts={parts.map(({ name, tokens }) => [words(name), `about ${count(tokens)}`])} />
        <p className="muted">
          This chat has used {count(session.input_tokens)} tokens in and {count(session.output_tokens)} out. Cost:{" "}
          {cost(session)}. Terret compacts the context before it is full.
        </p>
      </div>
    </Popover>
  );
}
