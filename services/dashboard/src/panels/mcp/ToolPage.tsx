// One tool, with a form that calls it.
import { type FormEvent, useState } from "react";
import type { Of } from "../../api/client";
import { useChange, useMay } from "../../api/queries";
import { Controls } from "../../palette/Controls";
import { type Drafts, type Problems, toRequest } from "../../palette/draft";
import { useWorkspace } from "../../shell/layout";
import { Button } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { Choices, Field, TextArea } from "../../ui/Form";
import { visible } from "../../ui/format";
import { Status } from "../../ui/Marks";
import { Page, Section } from "../../ui/Page";
import { Empty, Loaded, Problem } from "../../ui/States";
import { linkTo } from "./parts";
import { partsOf, withJson } from "./schema";
import { useTools } from "./useTools";

const WAYS = [
  ["form", "Form"],
  ["json", "JSON"],
] as const;

export function ToolPage({ name, toolName }: { name: string; toolName: string }) {
  const workspace_id = useWorkspace();
  const query = useTools(name, workspace_id);
  return (
    <Page title={visible(toolName)} parent={[linkTo(workspace_id, { server: name }), visible(name)]}>
      <Loaded query={query}>
        {(tools) => {
          const tool = tools.find((each) => each.name === toolName);
          if (tool) return <Call name={name} workspace_id={workspace_id} tool={tool} />;
          return !query.hasNextPage && <Empty title="The server lists no such tool" />;
        }}
      </Loaded>
    </Page>
  );
}

function Call({ name, workspace_id, tool }: { name: string; workspace_id: string; tool: Of<"McpTool"> }) {
  const schema = JSON.parse(tool.schema);
  const parts = partsOf(schema);
  const [drafts, setDrafts] = useState<Drafts>({});
  // Set while the arguments are typed whole, as a schema with no fixed fields needs.
  const [text, setText] = useState<string>();
  const [tried, setTried] = useState(false);
  const send = useChange("CallMcpTool");
  const may = useMay("member");
  const mistakes: Problems = {};
  const filled = JSON.stringify(withJson(parts, toRequest(parts, drafts, mistakes), mistakes), null, 2);
  function submit(event: FormEvent) {
    event.preventDefault();
    setTried(true);
    if (text === undefined && Object.keys(mistakes).length) return;
    if (!send.isPending) send.mutate({ name, workspace_id, tool: tool.name, arguments: text ?? filled });
  }
  return (
    <div className="stack">
      {tool.description && <p className="muted">{visible(tool.description)}</p>}
      <form className="stack" aria-label="Arguments" noValidate onSubmit={submit}>
        <div className="row">
          <Choices
            label="Give arguments by"
            value={text === undefined ? "form" : "json"}
            options={WAYS}
            onChange={(way) => setText(way === "json" ? filled : undefined)}
          />
        </div>
        {text === undefined ? (
          <Controls all={parts} drafts={drafts} problems={tried ? mistakes : {}} onChange={setDrafts} />
        ) : (
          <>
            <Field label="Arguments as JSON">
              <TextArea rows={8} spellCheck={false} value={text} onChange={({ target }) => setText(target.value)} />
            </Field>
            <Code text={JSON.stringify(schema, null, 2)} language="json" wrap short />
          </>
        )}
        <div className="row wrap">
          <Button type="submit" look="primary" busy={send.isPending} disabled={!may}>
            Call
          </Button>
          <span className="muted">It runs at once, and undo does not cover it.</span>
        </div>
        <Problem error={send.error} />
      </form>
      {send.data && <Result result={send.data} />}
    </div>
  );
}

function Result({ result: { text, failed, unknown, images } }: { result: Of<"McpToolResult"> }) {
  const status = (
    <Status tone={unknown ? "warn" : failed ? "bad" : "good"}>
      {unknown ? "Unknown" : failed ? "Failed" : "Done"}
    </Status>
  );
  return (
    <Section title="Result" actions={<span role="status">{status}</span>}>
      <div className="stack">
        <Code text={text} wrap />
        {images.map(({ media_type, data }, place) => (
          <p key={data}>
            <img src={`data:${media_type};base64,${data}`} alt={`Result ${place + 1}`} style={{ maxWidth: "100%" }} />
          </p>
        ))}
      </div>
    </Section>
  );
}
