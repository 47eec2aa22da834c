// The lines of the inbox's list.
import {
  CirclePause,
  FilePen,
  FileSearch,
  Layers,
  type LucideIcon,
  MessageCircleQuestion,
  Send,
  Terminal,
  WandSparkles,
} from "lucide-react";
import { type ComponentProps, type ReactNode, useId } from "react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { useLive } from "../../api/live";
import { useRead } from "../../api/queries";
import { Badge, Time } from "../../ui/Marks";
import style from "./Inbox.module.css";
import type { Asking } from "./useAsking";
import { type Approval, isPublication, needsReview, spelled, subject, waitsFor } from "./wording";

export function Group({ title, children }: { title: string; children: ReactNode[] }) {
  const id = useId();
  if (!children.length) return null;
  return (
    <div>
      <p id={id} className={style.title}>
        {title}
      </p>
      <ul aria-labelledby={id}>{children}</ul>
    </div>
  );
}

export function RequestRow({ approval, current }: { approval: Approval; current: boolean }) {
  const { approval_id, intent, proposal } = approval;
  const heard = useLive(({ runs }) => runs.find(({ run_id }) => run_id === approval.run_id));
  const unheard = { enabled: !heard && !!approval.run_id, fixed: true };
  const run = useRead("GetRun", { run_id: approval.run_id }, unheard).data ?? heard;
  return (
    <Row
      href={`/approvals/${approval_id}`}
      id={approval_id}
      current={current}
      icon={
        isPublication(approval)
          ? Send
          : proposal
            ? WandSparkles
            : intent?.command
              ? Terminal
              : intent?.diff
                ? FilePen
                : FileSearch
      }
      text={intent?.command ? <code>{subject(approval)}</code> : subject(approval)}
      from={
        waitsFor(approval)
          ? `${approval.requester} · needs ${waitsFor(approval)}`
          : run
            ? origin(run)
            : proposal && !isPublication(approval) && "Found in your runs"
      }
      at={approval.created_at}
      badge={needsReview(approval) && !proposal && <Badge tone="bad">Review</Badge>}
    />
  );
}

export function RunRow({ run, asked }: Asking) {
  const paused = asked?.type === "run_paused";
  return (
    <Row
      href={`/chat/${run.session_id}`}
      id={run.run_id}
      icon={paused ? CirclePause : MessageCircleQuestion}
      text={asked ? spelled(asked.text) : "A run waits for you"}
      from={origin(run)}
      at={asked?.time}
      badge={paused && <Badge tone="warn">Paused</Badge>}
    />
  );
}

export function AgentRow({ need: { need_id, run_id, task_id, kind, text, agent, created_at } }: { need: Of<"Need"> }) {
  return (
    <Row
      href={task_id ? `/tasks/${task_id}` : `/runs/${run_id}/agents`}
      id={need_id}
      icon={kind === "pause" ? CirclePause : MessageCircleQuestion}
      text={spelled(text)}
      from={spelled(agent)}
      at={created_at}
      badge={kind === "pause" && <Badge tone="warn">Paused</Badge>}
    />
  );
}

export function BatchRow({ interruption: { summary, waiting, created_at } }: { interruption: Of<"Interruption"> }) {
  return (
    <Row
      href="/approvals/batches"
      icon={Layers}
      text={summary}
      from={`${waiting} to decide together`}
      at={created_at}
      badge={null}
    />
  );
}

function origin({ label, workspace, prompt }: Of<"Run">): string {
  return [spelled(label), workspace.split("/").at(-1), prompt].filter(Boolean).join(" · ");
}

interface RowProps extends ComponentProps<typeof Time> {
  href: string;
  /** With it, the keys move to the row. */
  id?: string;
  current?: boolean;
  icon: LucideIcon;
  text: ReactNode;
  from: ReactNode;
  badge: ReactNode;
}

function Row({ href, id, current, icon: Icon, text, from, at, badge }: RowProps) {
  return (
    <li>
      <Link href={href} className={style.row} data-row={id} aria-current={current || undefined}>
        <Icon />
        <span className="row">
          <span className="clip grow">{text}</span>
          {badge}
        </span>
        <small className="row">
          <span className="clip grow">{from}</span>
          <Time at={at} />
        </small>
      </Link>
    </li>
  );
}
