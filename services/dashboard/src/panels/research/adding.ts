// Sends files to the library, in batches. It goes on when the dialog is closed, for as long as the page is open.
import { create } from "zustand";
import { call, type Of } from "../../api/client";
import { refresh } from "../../api/queries";
import { confirm } from "../../ui/Dialog";
import { plural } from "../../ui/format";
import { isSecret, LITTER, toBase64, whyNotFolder } from "../skills/upload";

// The server's limits and formats. Checking here saves sending what it would refuse.
const MAX_FILE_BYTES = 23 << 20;
const MAX_CHECKED = 1000;
const READABLE = /^[^.]*$|\.(md|markdown|mdown|mdx|qmd|rmd|txt|text|rst|adoc|org|tex|html?|xhtml|pdf)$/i;
const BATCH_FILES = 100;
const BATCH_BYTES = 4 << 20;

export interface Outcome {
  path: string;
  change: Of<"FileResult">["change"] | "skipped";
  reason: string;
}

interface Chosen {
  path: string;
  file: File;
}

interface Upload {
  /** How many files are being sent. */
  total: number;
  outcomes: Outcome[];
  skipped: Outcome[];
  busy: boolean;
  error?: Error;
}

export const useUpload = create<{ upload?: Upload }>(() => ({}));

export async function uploadFiles(files: File[], local_only: boolean) {
  const upload: Upload = { total: 0, outcomes: [], skipped: [], busy: true };
  const show = (news: Partial<Upload>) => useUpload.setState({ upload: { ...Object.assign(upload, news) } });
  // A browser tells only the name of a folder, and nothing of where loose files lie.
  const origin = files[0]?.webkitRelativePath.split("/")[0] ?? "";
  const leaving = new AbortController();
  addEventListener("beforeunload", (event) => event.preventDefault(), leaving);
  try {
    show({});
    const { chosen, skipped } = await sift(files);
    show({ total: chosen.length, skipped });
    if (!(await mayReplace(chosen, origin, local_only))) return useUpload.setState({ upload: undefined });
    for (const batch of batches(chosen)) {
      const outcomes = await send(batch, origin, local_only);
      show({ outcomes: [...upload.outcomes, ...outcomes] });
    }
    show({ busy: false });
  } catch (error) {
    show({ busy: false, error: error as Error });
  } finally {
    leaving.abort();
    void refresh();
  }
}

async function sift(files: File[]) {
  const [chosen, reasons] = [[] as Chosen[], new Map<string, string>()];
  for (const file of files) {
    const names = file.webkitRelativePath ? file.webkitRelativePath.split("/").slice(1) : [file.name];
    if (names.some((name) => LITTER.test(name))) continue;
    const path = names.join("/");
    const closed = names.slice(0, -1).findIndex(whyNotOpened);
    const reason = closed < 0 && (await whyNotSent(file));
    if (closed >= 0) reasons.set(`${names.slice(0, closed + 1).join("/")}/`, whyNotOpened(names[closed] ?? ""));
    else if (reason) reasons.set(path, reason);
    else chosen.push({ path, file });
  }
  return { chosen, skipped: [...reasons].map(([path, reason]): Outcome => ({ path, reason, change: "skipped" })) };
}

function whyNotOpened(folder: string): string {
  const why = whyNotFolder(folder) || (folder.startsWith(".") ? "it is hidden" : "");
  return why && `I${why.slice(1)}.`;
}

async function whyNotSent(file: File): Promise<string> {
  if (await isSecret(file)) return "It usually holds secrets.";
  if (!READABLE.test(file.name)) return "It is not Markdown, text, HTML or PDF.";
  return file.size > MAX_FILE_BYTES ? `It is over ${MAX_FILE_BYTES >> 20} MiB. Split it.` : "";
}

/** Two files of one name need not be the same file. */
async function mayReplace(chosen: Chosen[], origin: string, local_only: boolean): Promise<boolean> {
  const known: string[] = [];
  for (let from = 0; from < chosen.length; from += MAX_CHECKED) {
    const files = chosen.slice(from, from + MAX_CHECKED).map(({ path }) => ({ path }));
    const reply = await call("CheckFiles", { files, origin, local_only });
    known.push(...reply.files.filter(({ document_id }) => document_id).map(({ path }) => path));
  }
  const detail = `Your library has ${known[0]}${known.length > 1 ? " and others" : ""} from an earlier upload. Where a file differs, the new text takes the place of the old.`;
  return !known.length || confirm({ title: `Replace ${plural(known.length, "file")}?`, detail, verb: "Replace" });
}

function* batches(chosen: Chosen[]): Generator<Chosen[]> {
  let [batch, size] = [[] as Chosen[], 0];
  for (const each of chosen) {
    if (batch.length === BATCH_FILES || (batch.length && size + each.file.size > BATCH_BYTES)) {
      yield batch;
      [batch, size] = [[], 0];
    }
    batch.push(each);
    size += each.file.size;
  }
  if (batch.length) yield batch;
}

async function send(batch: Chosen[], origin: string, local_only: boolean): Promise<Outcome[]> {
  const [files, done] = [[] as Of<"UploadedFile">[], [] as Outcome[]];
  for (const { path, file } of batch) {
    await toBase64(path, file).then(
      (data) => files.push({ path, data }),
      (error: Error) => done.push({ path, change: "failed", reason: error.message }),
    );
  }
  let results = files.length ? (await call("AddFiles", { files, origin, local_only })).files : [];
  for (;;) {
    done.push(...results.filter(({ change }) => change !== "waiting"));
    const waiting = results.filter(({ change }) => change === "waiting").map(({ path }) => ({ path }));
    if (!waiting.length) return done;
    // The server holds this until they are read.
    results = (await call("CheckFiles", { files: waiting, origin, local_only, wait: true })).files;
  }
}
