// One file of one version of a skill.
import { Download } from "lucide-react";
import { useMemo } from "react";
import type { Of, Request } from "../../api/client";
import { useRead } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { download, fromBase64 } from "../../ui/download";
import { bytes } from "../../ui/format";
import { Loaded, Problem } from "../../ui/States";

const MAX_SHOWN_BYTES = 1 << 20;

export function FileText({ version, path }: { version: Request<"ExportSkill">; path: string }) {
  return (
    <Loaded query={useRead("ExportSkill", version, { fixed: true })}>
      {({ files }) => {
        const file = files.find((each) => each.path === path);
        return file ? <Content file={file} /> : <Problem error={`This version has no file ${path}.`} />;
      }}
    </Loaded>
  );
}

function Content({ file: { path, data } }: { file: Of<"SkillFile"> }) {
  const content = useMemo(() => fromBase64(data), [data]);
  if (content.length <= MAX_SHOWN_BYTES && !content.includes(0)) {
    return <Code text={new TextDecoder().decode(content)} language={path.split(".").at(-1)} wrap />;
  }
  return (
    <div className="row wrap">
      <span className="muted">
        It is {content.includes(0) ? "not text" : "too long to show"} ({bytes(content.length)}).
      </span>
      <Button icon={Download} onClick={() => download(path.split("/").at(-1) ?? path, [content])}>
        Download
      </Button>
    </div>
  );
}
