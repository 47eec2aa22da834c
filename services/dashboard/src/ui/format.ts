// How figures read, the same on every page.
const compact = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });

export function count(number: number): string {
  return number < 10_000 ? number.toLocaleString() : compact.format(number);
}

export function plural(number: number, one: string, many = `${one}s`): string {
  return `${count(number)} ${number === 1 ? one : many}`;
}

export function money(usd: number): string {
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  const digits = usd > 0 && usd < 0.1 ? 4 : 2;
  return `$${usd.toLocaleString(undefined, { minimumFractionDigits: 2, maximumFractionDigits: digits })}`;
}

/** Says so where some of it is a guess, or has no known price. */
export function cost(used: { cost_usd: number; estimated?: boolean; unpriced?: boolean }): string {
  if (used.unpriced) return used.cost_usd ? `${money(used.cost_usd)} or more` : "price unknown";
  return `${used.estimated && used.cost_usd ? "about " : ""}${money(used.cost_usd)}`;
}

export function percent(share: number): string {
  return `${Math.round(share * 100)}%`;
}

export function duration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${seconds < 10 ? (ms / 1000).toFixed(1) : seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

export function bytes(size: number): string {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

/** An enum's value or a field's name, as a label. */
export function words(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll(/[_-]/g, " ");
}

/** Spells out the characters that would hide or reorder a part of a command or of code. */
export function visible(text: string): string {
  return text.replace(
    /(?![\t\n]|\r\n|\r$|(?<=[^\p{ASCII}])[\u200c\u200d])[\p{Cc}\p{Cf}\u2028\u2029]/gu,
    (hidden) => `⟨U+${hidden.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}⟩`,
  );
}

/** Trimmed, and without the empty ones. */
export function lines(text: string): string[] {
  return text.split("\n").flatMap((line) => line.trim() || []);
}
