// Fetches what a run made, piece by piece, and hands it to the browser as a file.
import { call } from "../../api/client";
import { download, fromBase64 } from "../../ui/download";
import type { EventOf } from "./steps";
import { storedEvents } from "./useSteps";
import { lastName } from "./wording";

async function everyPiece<Piece extends { next_offset: number; version?: string }>(
  read: (offset: number) => Promise<Piece>,
): Promise<Piece[]> {
  const pieces: Piece[] = [];
  for (let offset = 0; offset || !pieces.length; ) {
    const piece = await read(offset);
    if (piece.version !== (pieces[0] ?? piece).version) throw new Error("The run changed it meanwhile. Try again.");
    pieces.push(piece);
    offset = piece.next_offset;
  }
  return pieces;
}

export function wasShortened({ call_id, output }: EventOf<"tool_finished">): boolean {
  return output.includes(`read_output with call_id "${call_id}"`);
}

export async function saveOutput({ run_id, call_id }: EventOf<"tool_finished">) {
  const pieces = await everyPiece((offset) => call("ReadOutput", { run_id, call_id, offset }));
  download(
    `${call_id}.txt`,
    pieces.map(({ text }) => text),
  );
}

export async function saveFile(run_id: string, path: string) {
  const pieces = await everyPiece((offset) => call("ReadArtifact", { run_id, path, offset }));
  download(
    lastName(path),
    pieces.map(({ data }) => fromBase64(data)),
  );
}

/** Gives what the patch leaves out. */
export async function savePatch(run_id: string): Promise<string[]> {
  const pieces = await everyPiece((offset) => call("ReadPatch", { run_id, offset }));
  download(
    `${run_id}.patch`,
    pieces.map(({ data }) => fromBase64(data)),
  );
  return pieces.flatMap(({ left_out }) => left_out);
}

export async function saveLog(run_id: string) {
  const lines: string[] = [];
  for await (const event of storedEvents(run_id)) lines.push(`${JSON.stringify(event)}\n`);
  download(`${run_id}.jsonl`, lines);
}
