// Markdown from a model or a file. HTML in it stays text, and an image is only a link, so showing it fetches nothing.
import { createContext, memo, type ReactNode, use } from "react";
import ReactMarkdown, { type Components, type ExtraProps } from "react-markdown";
import gfm from "remark-gfm";
import { Code } from "./Code";
import style from "./Markdown.module.css";

// The parser takes seconds over much more.
const MAX_CHARACTERS = 100_000;
const PLUGINS = [gfm];

/** What to show in the place of the links that the page itself has put into a text, by their addresses. */
export const OwnLinks = createContext<ReadonlyMap<string | undefined, ReactNode>>(new Map());

function Outside({ href, children }: { href?: string; children?: ReactNode }) {
  const own = use(OwnLinks).get(href);
  if (own) return own;
  if (!href || !/^(https?:\/\/|mailto:)/i.test(href)) return children;
  return (
    <a href={href} title={href} target="_blank" rel="noreferrer">
      {children || href}
    </a>
  );
}

function Block({ node }: ExtraProps) {
  const code = node?.children[0];
  if (code?.type !== "element") return null;
  const text = code.children.map((child) => (child.type === "text" ? child.value : "")).join("");
  const language = /^language-(.+)/.exec(String(code.properties.className))?.[1];
  return <Code text={text.replace(/\n$/, "")} language={language?.toLowerCase()} />;
}

// A reply's headings are not the page's, and would break its outline.
const heading = (kind?: string) => (props: { children?: ReactNode }) => <p className={kind}>{props.children}</p>;

const COMPONENTS: Components = {
  a: Outside,
  img: ({ src, alt }) => <Outside href={src}>[image{alt && `: ${alt}`}]</Outside>,
  pre: Block,
  h1: heading(style.large),
  h2: heading(style.large),
  h3: heading(style.small),
  h4: heading(style.small),
  h5: heading(style.small),
  h6: heading(style.small),
  input: ({ checked }) => <input type="checkbox" checked={checked} disabled aria-label="Done" />,
  th: ({ children, style }) => (children ? <th style={style}>{children}</th> : <td />),
  table: ({ children }) => <table tabIndex={0}>{children}</table>,
};

export const Markdown = memo(function Markdown({ text }: { text: string }) {
  if (text.length > MAX_CHARACTERS) return <Code text={text} wrap />;
  return (
    <div className={style.markdown}>
      <ReactMarkdown remarkPlugins={PLUGINS} components={COMPONENTS}>
        {text}
      </ReactMarkdown>
    </div>
  );
});
