// The shape of contracts/actions.json.
import { type Of, open, type Rpc } from "../api/client";
import { useMay, useRead } from "../api/queries";
import { words } from "../ui/format";
import type { Referent } from "./referents";

export interface Argument {
  name: string;
  description: string;
  required: boolean;
  type: "string" | "integer" | "number" | "boolean" | "enum" | "bytes" | "time" | "object";
  values?: string[];
  fields?: Argument[];
  repeated?: boolean;
  map?: boolean;
  /** Leaving it out differs from giving false, 0 or "". */
  nullable?: boolean;
  refers_to?: Referent;
  secret?: boolean;
  lines?: boolean;
}

export interface Action {
  /** Its name as a tool of the MCP server, if it is one. */
  mcp_tool: string;
  name: Rpc;
  title: string;
  summary: string;
  http: string;
  grpc: string;
  role: Of<"Identity">["role"];
  effect: "reads" | "changes" | "destroys";
  agents: boolean;
  repeatable: boolean;
  output: "record" | "table" | "text" | "diff" | "image" | "stream";
  arguments: Argument[];
  examples: Fields[];
}

/** A request or an answer, whose fields are known only through the manifest. */
export type Fields = Record<string, unknown>;

/** The gateway checks the request. As a type, that of any action is too large a union for TypeScript. */
export function openAction({ name }: Action, request: Fields, signal?: AbortSignal): Promise<Response> {
  return open<never>(name as never, request as never, signal);
}

export async function callAction(action: Action, request: Fields): Promise<Fields> {
  return (await openAction(action, request)).json();
}

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A field's name for people. */
export function label(name: string): string {
  return words(name.replace(/_id(s?)$/, "$1"))
    .replace(/\b(url|api|id)\b/gi, (short) => short.toUpperCase())
    .replace(/ usd$/, " (USD)");
}

/** True only once the user's role is known to be too low. */
export function useLacks(role: Action["role"]): boolean {
  const known = useRead("GetIdentity", {}).isSuccess;
  return !useMay(role) && known;
}
