// Reads unified diffs. It never fails: a diff may have been cut short, and a line that fits nothing is kept as a note.
export interface Line {
  kind: "same" | "added" | "removed" | "note";
  text: string;
  before?: number;
  after?: number;
}

export interface FilePatch {
  path: string;
  lines: Line[];
  added: number;
  removed: number;
}

export function readPatch(diff: string): FilePatch[] {
  const files: FilePatch[] = [];
  const start = (path: string) => files[files.push({ path, lines: [], added: 0, removed: 0 }) - 1] as FilePatch;
  const named = (text: string) =>
    text
      .slice(4)
      .replace(/^("?)[ab]\//, "$1")
      .replace(/\t$/, "");
  const rows = diff.replace(/\n$/, "").split("\n");
  // Within a hunk the counts decide, since a removed line can look like a header.
  let [before, after, beforeEnd, afterEnd] = [0, 0, 0, 0];
  for (let place = 0; diff && place < rows.length; place++) {
    const [row = "", next = ""] = [rows[place], rows[place + 1]];
    const inHunk = before < beforeEnd || after < afterEnd;
    if (!inHunk && row.startsWith("--- ") && next.startsWith("+++ ")) {
      const path = named(next === "+++ /dev/null" ? row : next);
      const last = files.at(-1);
      if (last?.path !== path || last.added + last.removed > 0) start(path);
      place++;
      continue;
    }
    if (row.startsWith("diff --git ")) {
      start(row.replace(/^.* ("?)b\//, "$1"));
      continue;
    }
    const file = files.at(-1) ?? start("");
    const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(row);
    const text = row.slice(1);
    if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[3])];
      [beforeEnd, afterEnd] = [before + Number(hunk[2] ?? 1), after + Number(hunk[4] ?? 1)];
      file.lines.push({ kind: "note", text: row });
    } else if (inHunk && row.startsWith("+")) {
      file.lines.push({ kind: "added", text, after: after++ });
      file.added++;
    } else if (inHunk && row.startsWith("-")) {
      file.lines.push({ kind: "removed", text, before: before++ });
      file.removed++;
    } else if (inHunk && row.startsWith(" ")) {
      file.lines.push({ kind: "same", text, before: before++, after: after++ });
    } else if (!row.startsWith("index ")) {
      file.lines.push({ kind: "note", text: row });
    }
  }
  return files;
}
