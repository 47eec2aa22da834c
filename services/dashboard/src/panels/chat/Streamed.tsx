import { useDeferredValue } from "react";
import { Code } from "../../ui/Code";
import { Markdown } from "../../ui/Markdown";
import style from "./Row.module.css";

// A longer block of code is coloured once it is whole.
const GROWING_CODE_CHARACTERS = 3_000;

/** Markdown that is still being written. Its finished blocks are not parsed again. */
export function Streamed({ text }: { text: string }) {
  const { blocks, openCode } = split(useDeferredValue(text));
  return (
    <div className={style.blocks}>
      {blocks.map((block, place) => (
        <Markdown key={place} text={block} />
      ))}
      {openCode && <Code text={openCode} />}
    </div>
  );
}

/** Cuts around fenced code, and wherever an unindented line follows an empty one. */
function split(text: string): { blocks: string[]; openCode?: string } {
  const blocks: string[][] = [[]];
  let [fence, ended] = ["", false];
  for (const line of text.split("\n")) {
    const marks = /^(`{3,}(?!.*`)|~{3,})/.exec(line)?.[1];
    if (!fence && (marks || (ended && /^\S/.test(line)))) blocks.push([]);
    blocks.at(-1)?.push(line);
    if (fence && marks?.startsWith(fence) && line.trim() === marks) [fence, ended] = ["", true];
    else [fence, ended] = [fence || (marks ?? ""), !line.trim()];
  }
  const texts = blocks.map((lines) => lines.join("\n")).filter((block) => block.trim());
  const last = texts.at(-1) ?? "";
  if (!fence || last.length < GROWING_CODE_CHARACTERS) return { blocks: texts };
  return { blocks: texts.slice(0, -1), openCode: last.slice(last.indexOf("\n") + 1) };
}
