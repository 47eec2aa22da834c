import { useInfiniteQuery } from "@tanstack/react-query";
import { Binary, Download, FileText, FileX, ImageOff } from "lucide-react";
import { memo, useState } from "react";
import { useSearchParams } from "wouter";
import { call, type Of } from "../../api/client";
import { Action, Button, CopyButton } from "../../ui/Button";
import { Source } from "../../ui/Code";
import { languageOf } from "../../ui/Diff";
import { download, fromBase64 } from "../../ui/download";
import { Choices } from "../../ui/Form";
import { bytes, plural, visible } from "../../ui/format";
import { Markdown } from "../../ui/Markdown";
import { Empty, Loaded, Problem } from "../../ui/States";
import { FROM_DISK } from "./disk";
import style from "./Files.module.css";
import { workspaceUrl } from "./links";
import { GitMark, type GitState } from "./marks";
import { Bar } from "./Split";
import layout from "./View.module.css";

const IMAGES = new Map(
  Object.entries({ png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", avif: "avif", svg: "svg+xml" }),
);
// A download is put together in the browser's memory.
const MAX_DOWNLOAD_BYTES = 1e9;
const FORMS = [
  ["preview", "Preview"],
  ["source", "Source"],
] as const;

export function Viewer({ workspaceId, path, mark }: { workspaceId: string; path: string; mark?: GitState }) {
  const [search, setSearch] = useSearchParams();
  const language = languageOf(path);
  const markdown = language === "md" || language === "markdown";
  const hasBoth = markdown || language === "svg";
  const form = hasBoth && search.get("as") === "source" ? "source" : "preview";
  const image = form === "preview" ? IMAGES.get(language) : undefined;
  const file = { workspace_id: workspaceId, path };
  const query = useInfiniteQuery({
    ...FROM_DISK,
    queryKey: ["disk", workspaceId, "ReadFile", path, image],
    queryFn: ({ pageParam, signal }) => call("ReadFile", { ...file, raw: !!image, ...pageParam }, signal),
    initialPageParam: { offset: 0, version: "" },
    getNextPageParam: ({ next_offset, version, binary }) =>
      next_offset && !binary ? { offset: next_offset, version } : null,
  });
  const first = query.data?.pages[0];
  const whole = first && !image && !first.binary && !first.next_offset ? first.text : undefined;
  const refused = !query.data && query.error && "kind" in query.error && query.error.kind !== "unavailable";

  const save = async () => {
    if (first && first.size > MAX_DOWNLOAD_BYTES) throw new Error("A download is at most 1 GB.");
    const parts: Blob[] = [];
    for (let next = { offset: 0, version: "" }; !parts.length || next.offset; ) {
      const part = await call("ReadFile", { ...file, raw: true, ...next });
      parts.push(new Blob([fromBase64(part.data)]));
      next = { offset: part.next_offset, version: part.version };
    }
    download(path.slice(path.lastIndexOf("/") + 1), parts);
  };
  const title = (
    <>
      <span>
        <span className="muted">{visible(path.slice(0, path.lastIndexOf("/") + 1))}</span>
        <strong>{visible(path.slice(path.lastIndexOf("/") + 1))}</strong>
      </span>
      {mark && <GitMark state={mark} />}
      {first && (
        <small className="muted">
          {whole && `${plural(lineCount(whole), "line")} · `}
          {bytes(first.size)}
        </small>
      )}
    </>
  );
  return (
    <>
      <Bar back={[workspaceUrl(workspaceId, "files", { find: search.get("find") ?? "" }), "All files"]} title={title}>
        {hasBoth && first && (
          <Choices
            label="Show as"
            value={form}
            options={FORMS}
            onChange={(as) => setSearch({ ...Object.fromEntries(search), path, as }, { replace: true })}
          />
        )}
        {whole && <CopyButton text={whole} label="Copy the text" />}
        {first && <Action icon={Download} label="Download" run={save} />}
      </Bar>
      {/* biome-ignore lint/a11y/useSemanticElements: a box that scrolls needs a name, and is no fieldset */}
      <div className={layout.scroll} role="group" aria-label={`Content of ${path}`} tabIndex={0}>
        {refused ? (
          <Empty icon={FileX} title="This file cannot be shown">
            {query.error?.message}
          </Empty>
        ) : (
          <Loaded query={query}>
            {({ pages }) =>
              image && first ? (
                <Picture key={first.version} part={first} type={image} name={path} />
              ) : first?.binary ? (
                <Empty icon={Binary} title="This is a binary file">
                  It cannot be shown as text, but you can download it.
                </Empty>
              ) : whole === "" ? (
                <Empty icon={FileText} title="This file is empty" />
              ) : whole && markdown && form === "preview" ? (
                <div className={style.prose}>
                  <Markdown text={whole} />
                </div>
              ) : (
                <>
                  <Text pages={pages} language={language} />
                  {pages.at(-1)?.binary && <p className={style.remark}>What follows is not text. Download it.</p>}
                  {query.hasNextPage && (
                    <p className={`row wrap ${style.remark}`}>
                      Showing {bytes(pages.at(-1)?.next_offset ?? 0)} of {bytes(first?.size ?? 0)}.
                      <Button busy={query.isFetchingNextPage} onClick={() => query.fetchNextPage()}>
                        Show more
                      </Button>
                      {query.isFetchNextPageError && <Problem error={query.error} />}
                    </p>
                  )}
                </>
              )
            }
          </Loaded>
        )}
      </div>
    </>
  );
}

const lineCount = (text: string) => text.split("\n").length - Number(text.endsWith("\n"));

// Two columns of plain text stay quick at any length, which a row for each line would not.
const Text = memo(function Text({ pages, language }: { pages: Of<"FilePart">[]; language: string }) {
  const text = pages.map((page) => page.text).join("");
  return (
    <div className={style.text}>
      <pre aria-hidden>{Array.from({ length: lineCount(text) }, (_, line) => line + 1).join("\n")}</pre>
      <pre>
        <Source text={text} language={language} />
      </pre>
    </div>
  );
});

function Picture({ part, type, name }: { part: Of<"FilePart">; type: string; name: string }) {
  const [broken, setBroken] = useState(false);
  if (part.next_offset || broken) {
    return (
      <Empty icon={ImageOff} title={broken ? "This image cannot be drawn" : "This image is too large to show"}>
        You can download it.
      </Empty>
    );
  }
  // As a data URL, an SVG that is opened by itself does not get this page's origin.
  return (
    <img
      className={style.picture}
      src={`data:image/${type};base64,${part.data}`}
      alt={name}
      onError={() => setBroken(true)}
    />
  );
}
