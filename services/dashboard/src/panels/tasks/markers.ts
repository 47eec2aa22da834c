// Reads a text with git's conflict markers as runs of agreed lines and of clashes.
export type Clash = { ours: string; theirs: string };
export type Piece = string | Clash;
export type Choice = "ours" | "theirs" | "both";

const MARKER = /^(<{7}|\|{7}|={7}|>{7})(?: .*)?\r?\n?$/;

/** The workspace's lines come first. Undefined where the markers are unclear. */
export function readMarkers(text: string): Piece[] | undefined {
  const pieces: Piece[] = [];
  let parts = { agreed: "", "<": "", "|": "", "=": "" };
  let within: keyof typeof parts = "agreed";
  for (const line of text.split(/(?<=\n)/)) {
    const sign = MARKER.exec(line)?.[1]?.[0];
    if (!sign || (within === "agreed" && sign !== "<")) parts[within] += line;
    else if (sign === ">" && within === "=") {
      pieces.push(parts.agreed, { ours: parts["<"], theirs: parts["="] });
      [parts, within] = [{ agreed: "", "<": "", "|": "", "=": "" }, "agreed"];
    } else if (["agreed<", "<|", "<=", "|="].includes(within + sign)) within = sign as "<" | "|" | "=";
    else return undefined;
  }
  return within === "agreed" && pieces.length ? [...pieces, parts.agreed] : undefined;
}

export function chosen({ ours, theirs }: Clash, choice: Choice): string {
  return { ours, theirs, both: ours + theirs }[choice];
}
