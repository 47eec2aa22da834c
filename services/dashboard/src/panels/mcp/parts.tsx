import type { Of } from "../../api/client";
import { Status, type Tone } from "../../ui/Marks";

export type Server = Of<"McpServer">;

/** A user and a workspace have too few servers for a second page. */
export const ALL = 500;

const STATES: Record<string, [Tone, string]> = {
  new: ["neutral", "Not tried yet"],
  ready: ["good", "Ready"],
  failed: ["bad", "Failed"],
  untrusted: ["warn", "Not trusted"],
  disabled: ["neutral", "Disabled"],
};

export function State({ server }: { server: Server }) {
  const [tone, text] = STATES[server.state] ?? ["neutral", server.state];
  return <Status tone={tone}>{text}</Status>;
}

export function where({ http, sandboxed, network, local }: Server): string {
  const sandbox = network ? "In the sandbox, with the network" : "In the sandbox";
  return `${http ? "Over HTTP" : sandboxed ? sandbox : "With no sandbox"}${local ? ", local" : ""}`;
}

export function linkTo(workspace: string, more: { server?: string; tool?: string } = {}): string {
  return `/connectors?${new URLSearchParams({ workspace, ...more })}`;
}
