import clsx from "clsx";
import { lazy, Suspense } from "react";
import { CopyButton } from "./Button";
import style from "./Code.module.css";
import { visible } from "./format";

// Colouring more would hold the page up.
const MAX_COLOURED = 60_000;

const Coloured = lazy(() => import("./Coloured"));

interface Props {
  text: string;
  /** A language's name, or a file's extension. */
  language?: string;
}

/** The text alone, coloured once the grammars have loaded. */
export function Source({ text, language }: Props) {
  const shown = visible(text);
  if (!language || text.length > MAX_COLOURED) return shown;
  return (
    <Suspense fallback={shown}>
      <Coloured text={shown} language={language} />
    </Suspense>
  );
}

/** A block of code or output. With `short`, it scrolls past a dozen lines. */
export function Code({ text, language, wrap, short }: Props & { wrap?: boolean; short?: boolean }) {
  return (
    <div className={style.block}>
      <pre className={clsx(wrap && style.wrap, short && style.short)} tabIndex={0}>
        <code>
          <Source text={text} language={language} />
        </code>
      </pre>
      <span className={style.copy}>
        <CopyButton text={text} />
      </span>
    </div>
  );
}
