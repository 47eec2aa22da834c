// Agents under those that started them, each with its status and cost, and a way to its transcript.
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { usePages } from "../../api/queries";
import { cost, money, plural, visible } from "../../ui/format";
import { Badge, RunStatus, Status } from "../../ui/Marks";
import { Loaded, More } from "../../ui/States";
import style from "./AgentTree.module.css";

export type Node = Pick<
  Of<"AgentNode">,
  | "run_id"
  | "parent_run_id"
  | "session_id"
  | "label"
  | "agent"
  | "status"
  | "model"
  | "cost_usd"
  | "own_cost_usd"
  | "waiting_for"
> & { estimated?: boolean; unpriced?: boolean };

export type Top = { run_id: string } | { task_id: string };

export function useTree(top: Top, enabled = true) {
  return usePages("GetAgentTree", { ...top, limit: 500 }, (page) => page.nodes, { enabled });
}

export function AgentTree({ of }: { of: Top }) {
  const query = useTree(of);
  return (
    <Loaded query={query}>
      {(nodes) => {
        const ids = new Set(nodes.map(({ run_id }) => run_id));
        const total = nodes.reduce((sum, node) => sum + node.own_cost_usd, 0);
        return (
          <div className={style.framed}>
            <Branches tops={nodes.filter((node) => !ids.has(node.parent_run_id))} nodes={nodes} label="Agents" />
            <p className={style.total}>
              {plural(nodes.length, "run")}, {money(total)} {query.hasNextPage ? "among these" : "in all"}
            </p>
            <More query={query} />
          </div>
        );
      }}
    </Loaded>
  );
}

interface Props {
  tops: Node[];
  nodes: Node[];
  label?: string;
  /** Someone else's agents have no transcripts to open. */
  closed?: boolean;
}

export function Branches({ tops, nodes, label, closed }: Props) {
  return (
    <ul className={style.tree} aria-label={label}>
      {tops.map((node) => {
        const children = nodes.filter(({ parent_run_id }) => parent_run_id === node.run_id);
        const name = visible(node.label) || "Main agent";
        const waits = node.status === "waiting";
        return (
          <li key={node.run_id}>
            <div className={style.node}>
              <span className="row">
                {closed ? (
                  <strong className="clip">{name}</strong>
                ) : (
                  <Link href={`/chat/${node.session_id}`} className="clip">
                    {name}
                  </Link>
                )}
                {node.agent && node.agent !== node.label && <Badge>{visible(node.agent)}</Badge>}
              </span>
              {waits ? (
                <Status tone={node.waiting_for ? "neutral" : "warn"}>
                  {node.waiting_for ? "Waiting" : "Asks you"}
                </Status>
              ) : (
                <RunStatus status={node.status} />
              )}
              <span className={style.cost}>{cost(node)}</span>
              <small className="clip">
                {[
                  node.model,
                  children.length && `${money(node.own_cost_usd)} by itself`,
                  waits && visible(node.waiting_for),
                ]
                  .filter(Boolean)
                  .join(" · ")}
              </small>
            </div>
            {children.length > 0 && <Branches tops={children} nodes={nodes} />}
          </li>
        );
      })}
    </ul>
  );
}
