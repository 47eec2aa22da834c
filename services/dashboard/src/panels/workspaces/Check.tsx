import { useQuery } from "@tanstack/react-query";
import { MessageSquarePlus, Pencil, Play, Square } from "lucide-react";
import { useLayoutEffect, useRef, useState } from "react";
import { Link, useSearchParams } from "wouter";
import { call, type Of } from "../../api/client";
import { queries, useMay, useRead } from "../../api/queries";
import { Action, Button, CopyButton, LinkButton } from "../../ui/Button";
import { Dialog } from "../../ui/Dialog";
import { count, duration, visible } from "../../ui/format";
import { Badge, Ticks, Time } from "../../ui/Marks";
import { Card, Section } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import style from "./Check.module.css";
import { CheckForm } from "./CheckForm";
import { useDisk } from "./disk";
import { workspaceUrl } from "./links";
import { CheckStatus } from "./marks";

// As on the server.
const KEPT_CHARACTERS = 500_000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: some programs colour their output even when told not to
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

export function Check({ workspaceId }: { workspaceId: string }) {
  const query = useRead("ListChecks", { workspace_id: workspaceId });
  const [search] = useSearchParams();
  const member = useMay("member");
  return (
    <Loaded query={query}>
      {({ command, checks, sandbox_problem: problem }) => {
        const shown = checks.find(({ check_id }) => check_id === search.get("check")) ?? checks[0];
        return (
          <>
            {problem && (
              <p className={style.warning}>
                <strong>There is no sandbox.</strong> <Ticks text={problem} />
              </p>
            )}
            {command?.command ? (
              <Command workspaceId={workspaceId} command={command} latest={checks[0]} sandboxed={!problem} />
            ) : member ? (
              <Section title="Set a check command" note="One command that says whether the project is sound.">
                <Card className={style.setup}>
                  <CheckForm workspaceId={workspaceId} sandboxed={!problem} />
                </Card>
              </Section>
            ) : (
              <Empty title="No check command is set">You cannot set one here.</Empty>
            )}
            {shown ? (
              <Result key={shown.check_id} workspaceId={workspaceId} check={shown} />
            ) : (
              command?.command && (
                <Empty icon={Play} title="It has not been run yet">
                  Its output shows here as it comes.
                </Empty>
              )
            )}
            {checks.length > 1 && (
              <Section title="Recent checks">
                <Table
                  label="Recent checks"
                  rows={checks}
                  rowKey={(check) => check.check_id}
                  columns={columns(workspaceId, shown)}
                />
              </Section>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

const took = ({ started_at = "", finished_at }: Of<"Check">) =>
  finished_at && duration(Date.parse(finished_at) - Date.parse(started_at));

function columns(workspaceId: string, shown: Of<"Check"> | undefined): Column<Of<"Check">>[] {
  return [
    { name: "Result", cell: ({ status }) => <CheckStatus status={status} /> },
    {
      name: "Command",
      kind: "main",
      cell: (check) => (
        <Link
          href={workspaceUrl(workspaceId, "check", { check: check.check_id })}
          aria-current={check === shown || undefined}
        >
          <code>{visible(check.command)}</code>
        </Link>
      ),
    },
    { name: "Started by", minor: true, cell: ({ automatic }) => (automatic ? "A run" : "You") },
    { name: "Took", kind: "number", minor: true, cell: took },
    { name: "When", cell: ({ started_at }) => <Time at={started_at} /> },
  ];
}

interface CommandProps {
  workspaceId: string;
  command: Of<"CheckCommand">;
  latest?: Of<"Check">;
  sandboxed: boolean;
}

function Command({ workspaceId, command, latest, sandboxed }: CommandProps) {
  const [editing, setEditing] = useState(false);
  const [, setSearch] = useSearchParams();
  const busy = latest !== undefined && !latest.finished_at;
  const start = async () => {
    await call("StartCheck", { workspace_id: workspaceId, command: command.command, unsandboxed: !sandboxed });
    setSearch({}, { replace: true });
    await queries.invalidateQueries({ queryKey: ["ListChecks"] });
  };
  const question = {
    title: "Run it with no sandbox?",
    detail: (
      <>
        <code>{visible(command.command)}</code> and all that it runs will have your rights, your secret files and the
        network.
      </>
    ),
    verb: "Run it",
  };
  return (
    <div className="row wrap">
      <div className={style.command}>
        <code>{visible(command.command)}</code>
        <p className="muted">
          Runs on request{command.after_runs && " and after each run that changes files"}, for up to{" "}
          {duration(command.timeout_seconds * 1000).replace(/ 0 (s|min)$/, "")}
          {sandboxed && ", in the sandbox with no network"}.
        </p>
      </div>
      {useMay("member") && (
        <div className="row wrap">
          <Button icon={Pencil} onClick={() => setEditing(true)}>
            Edit
          </Button>
          <Action
            look={busy ? "plain" : "primary"}
            icon={busy ? Square : Play}
            ask={busy || sandboxed ? undefined : question}
            run={busy ? () => call("StopCheck", { workspace_id: workspaceId }) : start}
          >
            {busy ? "Stop" : "Run check"}
          </Action>
        </div>
      )}
      {editing && (
        <Dialog title="Check command" onClose={() => setEditing(false)}>
          <CheckForm
            workspaceId={workspaceId}
            stored={command}
            sandboxed={sandboxed}
            onDone={() => setEditing(false)}
          />
        </Dialog>
      )}
    </div>
  );
}

/** At each piece of news it fetches only what has been printed since. */
function useOutput(workspaceId: string, checkId: string) {
  const queryKey = ["check output", checkId];
  return useQuery({
    queryKey,
    queryFn: async ({ signal }): Promise<Of<"CheckOutput">> => {
      const known = queries.getQueryData<Of<"CheckOutput">>(queryKey);
      if (known?.check?.finished_at) return known;
      const request = { workspace_id: workspaceId, check_id: checkId, offset: known?.next_offset };
      const news = await call("ReadCheckOutput", request, signal);
      if (!known || news.offset !== known.next_offset) return news;
      const text = known.text + news.text;
      const dropped = Math.max(text.length - KEPT_CHARACTERS, 0);
      return { ...news, text: text.slice(dropped), offset: known.offset + dropped };
    },
  });
}

function Result({ workspaceId, check }: { workspaceId: string; check: Of<"Check"> }) {
  const { check_id, status, finished_at, exit_code, run_id, note } = check;
  const output = useOutput(workspaceId, check_id);
  const compared = useDisk("CompareCheck", { workspace_id: workspaceId, check_id }, !!finished_at);
  const changed = compared.data?.files_changed;
  const fix = new URLSearchParams({
    workspace: workspaceId,
    prompt: `\`${check.command}\` fails. Run it, find the cause and fix it.`,
  });
  return (
    <div className={style.result}>
      <div className={style.head}>
        <strong aria-live="polite">
          <CheckStatus status={status} />
        </strong>
        <span className="row wrap grow muted">
          <Time at={check.started_at} />
          {finished_at && <span>· {took(check)}</span>}
          {!!exit_code && <span>· exit code {exit_code}</span>}
          {changed !== undefined && (
            <Badge tone={changed ? "warn" : "neutral"}>{changed ? "Files have changed since" : "Up to date"}</Badge>
          )}
          {compared.error && <span>· Files could not be compared. {compared.error.message}</span>}
          {check.unsandboxed && <Badge tone="warn">No sandbox</Badge>}
        </span>
        {run_id && (
          <LinkButton look="quiet" href={workspaceUrl(workspaceId, "changes", { run: run_id })}>
            The run’s changes
          </LinkButton>
        )}
        {useMay("member") && status === "failed" && (
          <LinkButton look="quiet" icon={MessageSquarePlus} href={`/chat?${fix}`}>
            Ask for a fix
          </LinkButton>
        )}
        {output.data?.text && <CopyButton text={output.data.text} label="Copy the output" />}
      </div>
      {note && (
        <p className={style.note}>
          <Ticks text={visible(note)} />
        </p>
      )}
      <Loaded query={output}>
        {({ text, offset, check: read }) => (
          <>
            {offset > 0 && <p className={style.note}>The first {count(offset)} characters are no longer kept.</p>}
            {text ? (
              <Output text={text} />
            ) : (
              <p className={style.note}>
                {read?.finished_at
                  ? "It printed nothing."
                  : status === "waiting"
                    ? "It starts once nothing else is changing the workspace."
                    : "No output yet."}
              </p>
            )}
          </>
        )}
      </Loaded>
    </div>
  );
}

/** Keeps to the end, unless the user has scrolled away from it. */
function Output({ text }: { text: string }) {
  const box = useRef<HTMLPreElement>(null);
  const atEnd = useRef(true);
  useLayoutEffect(() => {
    if (text && atEnd.current) box.current?.scrollTo({ top: box.current.scrollHeight });
  }, [text]);
  return (
    // biome-ignore lint/a11y/useSemanticElements: a box that scrolls needs a name, and is no fieldset
    <pre
      ref={box}
      className={style.output}
      role="group"
      aria-label="Output"
      tabIndex={0}
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
        atEnd.current = scrollHeight - scrollTop - clientHeight < 24;
      }}
    >
      {visible(text.replace(TERMINAL_CODES, "").replace(/\r\n?/g, "\n"))}
    </pre>
  );
}
