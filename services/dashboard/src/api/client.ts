// Calls the gateway's public RPCs by name. Routes and types come from contracts/openapi.json.
import { routes } from "../generated/routes";
import type { components, operations } from "../generated/schema";
import { credentials, signedOut } from "./session";

/** A message of the API, as in `Of<"Run">`. */
export type Of<Name extends keyof components["schemas"]> = components["schemas"][Name];
export type Rpc = keyof operations;

type Given<T> = [NonNullable<T>] extends [never] ? unknown : NonNullable<T>;
type Json<T> = T extends { content: { "application/json": infer Body } } ? Body : unknown;
type Loose<T> = T extends (infer Item)[] ? Loose<Item>[] : T extends object ? { [K in keyof T]?: Loose<T[K]> } : T;

export type Request<R extends Rpc> = Given<operations[R]["parameters"]["path"]> &
  Given<operations[R]["parameters"]["query"]> &
  Loose<Json<Given<operations[R]["requestBody"]>>>;
export type Reply<R extends Rpc> = Json<operations[R]["responses"][200]>;

export class ApiError extends Error {
  readonly kind: Of<"Error">["error"]["kind"];
  /** How long the server asked to be left alone. */
  readonly waitMs: number;

  constructor({ kind, message }: Of<"Error">["error"], waitMs = 0) {
    super(message);
    this.kind = kind;
    this.waitMs = waitMs;
  }
}

export async function call<R extends Rpc>(rpc: R, request: Request<R>, signal?: AbortSignal): Promise<Reply<R>> {
  return (await open(rpc, request, signal)).json();
}

export function open<R extends Rpc>(rpc: R, request: Request<R>, signal?: AbortSignal): Promise<Response> {
  const [method, template] = routes[rpc];
  const fields = new Map<string, unknown>(Object.entries(request as object));
  const path = template.replace(/{(\w+)}/g, (_, name: string) => {
    const value = fields.get(name);
    fields.delete(name);
    return encodeURIComponent(String(value ?? ""));
  });
  if (method !== "GET") return send(path, { method, body: JSON.stringify(Object.fromEntries(fields)), signal });
  const query = new URLSearchParams(
    [...fields].filter(([, value]) => value).map(([name, value]) => [name, `${value}`]),
  );
  return send(query.size ? `${path}?${query}` : path, { signal });
}

export async function send(path: string, options: RequestInit): Promise<Response> {
  const away = new ApiError({ kind: "unavailable", message: "Terret cannot be reached. Is it running?" });
  const headers = { "Content-Type": "application/json", ...(options.headers ?? credentials()) };
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch((error) => {
    throw options.signal?.aborted ? error : away;
  });
  if (response.ok) return response;
  if (response.status === 401 && !options.headers) signedOut();
  // A proxy in front of the gateway answers in its own way.
  const body: Partial<Of<"Error">> = await response.json().catch(() => ({}));
  if (body.error?.message) throw new ApiError(body.error, Number(response.headers.get("Retry-After")) * 1000 || 0);
  throw response.status >= 500 ? away : new ApiError({ kind: "invalid", message: `HTTP ${response.status}` });
}

export function askedWait(error: unknown): number {
  return error instanceof ApiError ? error.waitMs : 0;
}

export function isOutage(error: unknown): boolean {
  return error instanceof ApiError && error.kind === "unavailable";
}
