import { type FormEvent, useState } from "react";
import { useChange } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Buttons, Dialog } from "../../ui/Dialog";
import { Checkbox, Field, TextArea } from "../../ui/Form";
import { visible } from "../../ui/format";
import { Problem } from "../../ui/States";

const EXAMPLE = '{"mcpServers": {"wiki": {"url": "https://wiki.example/mcp"}}}';

export function Add({ onClose }: { onClose: () => void }) {
  const [text, setText] = useState("");
  const [replace, setReplace] = useState(false);
  const add = useChange("AddMcpServers");
  function submit(event: FormEvent) {
    event.preventDefault();
    add.mutate({ text, replace }, { onSuccess: ({ skipped }) => skipped.length || onClose() });
  }
  return (
    <Dialog title="Add MCP servers" wide onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <Field label="JSON" hint="Write tokens straight into it. It is stored encrypted, and not shown again.">
          <TextArea
            rows={10}
            required
            spellCheck={false}
            data-autofocus
            placeholder={EXAMPLE}
            value={text}
            onChange={({ target }) => setText(target.value)}
          />
        </Field>
        <Checkbox checked={replace} onChange={({ target }) => setReplace(target.checked)}>
          Replace servers of the same name
        </Checkbox>
        {!!add.data?.servers.length && <p>Added {visible(add.data.servers.map(({ name }) => name).join(", "))}.</p>}
        {add.data?.skipped.map(({ name, problem }) => (
          <Problem key={name} error={visible(`Skipped ${name}. ${problem}`)} />
        ))}
        <Problem error={add.error} />
        <Buttons>
          <Button onClick={onClose}>Close</Button>
          <Button type="submit" look="primary" busy={add.isPending}>
            Add
          </Button>
        </Buttons>
      </form>
    </Dialog>
  );
}
