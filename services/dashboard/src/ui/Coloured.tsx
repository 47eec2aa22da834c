import { toJsxRuntime } from "hast-util-to-jsx-runtime";
import { common, createLowlight } from "lowlight";
import { memo } from "react";
import { Fragment, jsx, jsxs } from "react/jsx-runtime";
import "./Coloured.css";

const grammars = createLowlight(common);

export default memo(function Coloured({ text, language }: { text: string; language: string }) {
  if (!grammars.registered(language)) return text;
  return toJsxRuntime(grammars.highlight(language, text), { Fragment, jsx, jsxs });
});
