// Child agents in their parent's chat: how each stands, and what one of them asks.
import { use } from "react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { SharedBy } from "../../api/queries";
import { visible } from "../../ui/format";
import { ApprovalCard } from "../approvals/ApprovalCard";
import { Paused, Question } from "../approvals/Asks";
import { Branches, type Node, useTree } from "../tasks/AgentTree";
import style from "./Row.module.css";
import type { Child, RowOf } from "./rows";

export function Children({ runId, agents }: { runId: string; agents: Child[] }) {
  const owner = use(SharedBy);
  const read = useTree({ run_id: runId }, !owner);
  const nodes = read.data ?? [];
  // The log has the last word, and is all that a fork or a shared chat has.
  const tops = agents.map((child): Node => {
    const node = nodes.find(({ run_id }) => run_id === child.run_id);
    const { result, model = "" } = child.finished ?? {};
    const cost_usd = result?.cost_usd ?? 0;
    const told = { ...child, parent_run_id: runId, waiting_for: "", model, cost_usd, own_cost_usd: cost_usd };
    return result ? { ...told, ...node, status: result.status, cost_usd } : (node ?? { ...told, status: "running" });
  });
  return (
    <div className={style.opened}>
      <Branches tops={tops} nodes={nodes} label="Child agents" closed={!!owner} />
    </div>
  );
}

export function ChildAsks({ row: { asked } }: { row: RowOf<"child"> }) {
  const owner = use(SharedBy);
  const name = visible(asked.label);
  if (owner)
    return (
      <p className={style.aside}>
        {name} waits for {owner}.
      </p>
    );
  return (
    <div className={style.approval}>
      <p className={style.asker}>
        <Link href={`/runs/${asked.child_run_id}`}>{name}</Link> asks
      </p>
      <Asked asked={asked} />
    </div>
  );
}

function Asked({ asked: { child_run_id, approval, question, pause } }: { asked: Of<"ChildAsked"> }) {
  if (approval) return <ApprovalCard approvalId={approval.approval_id} />;
  if (question) return <Question runId={child_run_id} {...question} />;
  return <Paused runId={child_run_id} text={pause?.text ?? ""} />;
}
