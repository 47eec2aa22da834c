// Finds the citations in an answer, such as [3: "exact words"], and joins each with what the gate found.
import type { Of } from "../../api/client";

export type Sources = ReadonlyMap<number, Of<"Source">>;

export interface Cite {
  number: number;
  quote: string;
  /** Unset until the answer has been checked. */
  checked?: Of<"Citation">;
  claim?: Of<"Claim">;
}

/** Offsets are JavaScript's, not the server's code points. */
interface Span {
  start: number;
  end: number;
  cites: Cite[];
}

// Code comes first, so that brackets inside it are passed over.
const CODE_OR_CITATION =
  /^ *(`{3,}|~{3,})[\s\S]*?(?:^ *\1|(?![\s\S]))|`[^`\n]+`|\[(\d{1,4})(?:\s*:\s*["“]([\s\S]{0,2000}?)["”]\s*)?\](?!\()/gm;
const UNFINISHED = /\[\d{1,4}(?::\s*(?:["“][^\]]{0,2000})?)?$/;

export function findCitations(text: string, sources: Sources, claims: Of<"Claim">[] = []): Span[] {
  const offsets = [0];
  if (claims.length) for (const point of text) offsets.push((offsets.at(-1) ?? 0) + point.length);
  const spans = new Map<number, Span>();
  for (const claim of claims) {
    for (const checked of claim.citations.filter(({ end }) => end)) {
      const [start = 0, end = 0] = [offsets[checked.start], offsets[checked.end]];
      const cite = { number: checked.number, quote: checked.quote, checked, claim };
      const others = spans.get(start)?.cites.filter((it) => it.number !== cite.number || it.quote !== cite.quote);
      spans.set(start, { start, end, cites: [...(others ?? []), cite] });
    }
  }
  for (const { 0: whole, 2: digits, 3: quote = "", index: start } of text.matchAll(CODE_OR_CITATION)) {
    const number = Number(digits);
    // A bare number that names no source may be an index, or a year.
    if (!digits || spans.has(start) || !(quote || sources.has(number))) continue;
    spans.set(start, { start, end: start + whole.length, cites: [{ number, quote }] });
  }
  let reached = 0;
  return [...spans.values()]
    .toSorted((a, b) => a.start - b.start)
    .filter(({ start, end }) => {
      if (start < reached) return false;
      reached = end;
      return true;
    });
}

/** Puts a link in the place of each citation, so that the marks in a quote are not read as Markdown. */
export function withLinks(text: string, spans: Span[], href: (place: number) => string): string {
  let [linked, from, place] = ["", 0, 0];
  for (const { start, end, cites } of spans) {
    // The joiner keeps a mark on its word's line, and a "!" before it from making an image.
    linked += `${text.slice(from, start).replace(/(?<=\S) $/, "")}\u2060`;
    linked += cites.map(({ number }) => `[${number}](${href(place++)})`).join("");
    from = end;
  }
  return linked + text.slice(from);
}

/** For a reply that is being written, whose last citation may be half there. */
export function withoutUnfinished(text: string): string {
  return text.replace(UNFINISHED, "");
}
