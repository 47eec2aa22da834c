// Turns the files of a chosen folder into skills' folders, leaving out what `terret skills add` does.
import secrets from "../../../../../contracts/secret-files.json";
import type { Of } from "../../api/client";

// The server's limits. Checking here saves reading and sending what it would refuse.
const MAX_FILES = 2000;
const MAX_BYTES = 20 << 20;
const BATCH_FOLDERS = 250;
const BATCH_BYTES = 4 << 20;

export const LITTER = /^(\.git|\.hg|\.svn|__pycache__|__MACOSX|\.DS_Store|Thumbs\.db|\._.*|\..*\.sw[op]|\.#.*|.*~)$/i;
const INSTALLED = ["node_modules", ".venv"];
// Under these, a SKILL.md is an example that its skill carries.
const RESOURCES = ["scripts", "references", "assets", "templates", "examples"];

const anyOf = (globs: string[]) =>
  new RegExp(
    `^(${globs.map((glob) => glob.replaceAll(".", "\\.").replaceAll("*", ".*").replaceAll("?", ".")).join("|")})$`,
    "is",
  );
const [SECRET, HARMLESS, DOUBTFUL] = [
  anyOf(secrets.secret_names),
  anyOf(secrets.harmless_names),
  anyOf(secrets.doubtful_names),
];
const [TEMPLATE, CREDENTIAL] = [new RegExp(secrets.template, "i"), new RegExp(secrets.credential, "i")];

export interface Found {
  source: string;
  files: { path: string; file: File }[];
  notes: Set<string>;
}

export type Folder = Pick<Of<"SkillFolder">, "source" | "files"> & Partial<Of<"SkillFolder">>;

/** The shallowest come first, since of two with one name the first is used. */
export async function findSkills(chosen: File[]): Promise<Found[]> {
  const all = chosen
    .map((file) => ({ file, names: file.webkitRelativePath.split("/") }))
    .filter(({ names }) => !names.slice(1).some((name) => LITTER.test(name)))
    .toSorted((a, b) => a.names.length - b.names.length || (a.names.join("/") < b.names.join("/") ? -1 : 1));
  const skills = new Map<string, Found>();
  /** The nearest skill around a file, and the file's path in it. */
  function home(names: string[]): [Found | undefined, string[]] {
    const depth = names.findLastIndex((_, end) => skills.has(names.slice(0, end).join("/")));
    return depth < 0 ? [undefined, names.slice(1)] : [skills.get(names.slice(0, depth).join("/")), names.slice(depth)];
  }
  for (const { names } of all.filter(({ file }) => file.name.toLowerCase() === "skill.md")) {
    const [outer, path] = home(names);
    if (path.some(whyNotFolder) || (outer && RESOURCES.includes(path[0]?.toLowerCase() ?? ""))) continue;
    const source = names.slice(0, -1).join("/");
    skills.set(source, { source, files: [], notes: new Set() });
  }
  for (const { file, names } of all) {
    const [skill, path] = home(names);
    if (!skill) continue;
    const closed = path.slice(0, -1).findIndex(whyNotFolder);
    if (closed >= 0) {
      skill.notes.add(`${path.slice(0, closed + 1).join("/")}/ was left out: ${whyNotFolder(path[closed] ?? "")}.`);
    } else if (await isSecret(file)) skill.notes.add(`${path.join("/")} was left out: it usually holds secrets.`);
    else skill.files.push({ path: path.join("/"), file });
  }
  return [...skills.values()];
}

export function whyNotFolder(name: string): string {
  if (INSTALLED.includes(name)) return "it holds installed packages";
  return secrets.folders.includes(name.toLowerCase()) ? "it usually holds secrets" : "";
}

export async function isSecret(file: File): Promise<boolean> {
  if (SECRET.test(file.name) && !HARMLESS.test(file.name) && !TEMPLATE.test(file.name)) return true;
  return DOUBTFUL.test(file.name) && CREDENTIAL.test(await file.slice(0, 1 << 20).text());
}

/** Each fits in a request. */
export async function* batches(found: Found[]): AsyncGenerator<Folder[]> {
  let [batch, size] = [[] as Folder[], 0];
  for (const skill of found) {
    const folder = await read(skill);
    const more = folder.files.reduce((sum, { data }) => sum + data.length, 0);
    if (batch.length === BATCH_FOLDERS || (batch.length && size + more > BATCH_BYTES)) {
      yield batch;
      [batch, size] = [[], 0];
    }
    batch.push(folder);
    size += more;
  }
  yield batch;
}

async function read({ source, files, notes }: Found): Promise<Folder> {
  if (files.length > MAX_FILES)
    return { source, files: [], problem: `It has over ${MAX_FILES.toLocaleString()} files.` };
  // A skill is of use without its largest files.
  const kept = files.toSorted((a, b) => a.file.size - b.file.size);
  for (let size = kept.reduce((sum, { file }) => sum + file.size, 0); size > MAX_BYTES; ) {
    const largest = kept.pop();
    size -= largest?.file.size ?? size;
    notes.add(`${largest?.path} was left out: a skill has at most ${MAX_BYTES >> 20} MiB.`);
  }
  return { source, notes: [...notes], files: await Promise.all(kept.map(({ path, file }) => skillFile(path, file))) };
}

export async function toBase64(path: string, content: Blob): Promise<string> {
  const url = await new Promise<string>((done, fail) => {
    const reader = new FileReader();
    reader.onload = () => done(String(reader.result));
    reader.onerror = () => fail(new Error(`${path} cannot be read: ${reader.error?.message}`));
    reader.readAsDataURL(content);
  });
  return url.split(",")[1] ?? "";
}

export async function skillFile(path: string, content: Blob): Promise<Of<"SkillFile">> {
  const data = await toBase64(path, content);
  // A browser does not tell a file's mode.
  return { path, data, executable: atob(data.slice(0, 4)).startsWith("#!") };
}
