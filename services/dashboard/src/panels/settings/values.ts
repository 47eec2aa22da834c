// A setting's value as the API writes it, as a field holds it, and as it reads.
import type { Of } from "../../api/client";
import { money, plural } from "../../ui/format";

export type Setting = Of<"Setting">;

const UNITS = { usd: "USD", seconds: "seconds", tokens: "tokens" };

export function unitOf({ key }: Setting): string | undefined {
  return Object.entries(UNITS).find(([ending]) => key.endsWith(`_${ending}`))?.[1];
}

export function toField({ kind }: Setting, value: string): string {
  if (kind === "list") return (JSON.parse(value || "[]") as string[]).join("\n");
  if (kind !== "amounts") return value;
  return Object.entries(JSON.parse(value || "{}") as Record<string, number>)
    .map(([name, amount]) => `${name} = ${amount}`)
    .join("\n");
}

/** What is no number is sent as it was typed, for the server to name. */
export function fromField({ kind }: Setting, text: string): string {
  if (!text.trim()) return "";
  if (kind === "number") return JSON.stringify(asNumber(text));
  // Spaces can be a part of a pattern.
  const lines = text.split("\n").filter((line) => line.trim());
  if (kind === "list") return JSON.stringify(lines);
  if (kind !== "amounts") return text;
  const pairs = lines.map((line) => line.split(/[=:](.*)/));
  return JSON.stringify(Object.fromEntries(pairs.map(([name = "", amount = ""]) => [name.trim(), asNumber(amount)])));
}

function asNumber(text: string): number | string {
  const plain = text.trim().replace(/^\$/, "");
  return plain && Number.isFinite(Number(plain)) ? Number(plain) : text;
}

export function readable(setting: Setting, value: string): string {
  const unit = unitOf(setting);
  if (!toField(setting, value)) return unit === "USD" ? "No limit" : "None";
  if (setting.kind === "flag") return value === "true" ? "On" : "Off";
  if (setting.kind !== "number" || !unit) return toField(setting, value);
  const number = Number(value);
  if (unit === "USD") return money(number);
  if (unit === "seconds" && number && number % 3600 === 0) return plural(number / 3600, "hour");
  return `${number.toLocaleString()} ${number === 1 ? unit.slice(0, -1) : unit}`;
}
