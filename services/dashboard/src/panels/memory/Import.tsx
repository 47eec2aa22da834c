// Shows what a MEMORY.md would add, and then adds it.
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { useChange, useRead } from "../../api/queries";
import { useBeside } from "../../shell/layout";
import { Button } from "../../ui/Button";
import { Buttons, Dialog } from "../../ui/Dialog";
import { Checkbox, Field, Input } from "../../ui/Form";
import { count, plural, visible } from "../../ui/format";
import { Loaded, Problem } from "../../ui/States";
import style from "./Memory.module.css";
import { Labels, Place } from "./parts";

const MAX_BYTES = 4_000_000;
const SHOWN = 200;

async function read(files: File[]) {
  const main = files.length === 1 ? files[0] : files.find(({ name }) => name.toLowerCase() === "memory.md");
  if (!main) throw new Error("Choose one file, or a MEMORY.md with its topic files.");
  if (files.reduce((sum, { size }) => sum + size, 0) > MAX_BYTES) throw new Error("An import is at most 4 MB.");
  const textOf = (file: File) =>
    file
      .arrayBuffer()
      .then((bytes) => new TextDecoder("utf-8", { fatal: true }).decode(bytes))
      .catch(() => Promise.reject(new Error(`${file.name} is not UTF-8. Save it as UTF-8.`)));
  const topics = files.filter((file) => file !== main).map(async (it) => ({ path: it.name, text: await textOf(it) }));
  return { name: main.name, text: await textOf(main), topics: await Promise.all(topics) };
}

export function Import({ onClose }: { onClose: () => void }) {
  const [workspace_id, setWorkspace] = useState(useBeside().workspaceId ?? "");
  const [local_only, setLocalOnly] = useState(false);
  const files = useMutation({ mutationFn: read });
  const request = { text: "", ...files.data, workspace_id, local_only };
  const preview = useRead("ImportMemories", { ...request, preview: true }, { enabled: files.isSuccess });
  const store = useChange("ImportMemories");
  const adding = (files.isSuccess && preview.data?.added.length) || 0;
  return (
    <Dialog title="Import a MEMORY.md" wide onClose={onClose}>
      <div className="stack">
        <Field label="Files" hint="Choose the topic files that it links to as well.">
          <Input type="file" multiple onChange={({ target }) => files.mutate([...(target.files ?? [])])} />
        </Field>
        <Field label="Holds in">
          <Place none="Every workspace" value={workspace_id} onChange={setWorkspace} />
        </Field>
        <Checkbox checked={local_only} onChange={({ target }) => setLocalOnly(target.checked)}>
          Only for local-only chats
        </Checkbox>
        {files.isSuccess && (
          <Loaded query={preview}>
            {({ added, known, superseding, skipped, missing }) => (
              <>
                <p role="status">
                  {count(added.length)} new, of which {count(superseding)} in place of older ones. {count(known)} stored
                  before.
                </p>
                {[...skipped, ...missing.map((path) => `${path}: it was not chosen.`)].map((text) => (
                  <p key={text} className="muted">
                    Left out {visible(text)}
                  </p>
                ))}
                <ul className={style.list} aria-label="To be added">
                  {added.slice(0, SHOWN).map((memory) => (
                    <li key={memory.text}>
                      <span className={style.text}>
                        {memory.text} <Labels memory={memory} />
                      </span>
                    </li>
                  ))}
                </ul>
                {added.length > SHOWN && <p className="muted">And {count(added.length - SHOWN)} more.</p>}
              </>
            )}
          </Loaded>
        )}
        <Problem error={files.error ?? store.error} />
        <Buttons>
          <Button onClick={onClose}>Cancel</Button>
          <Button
            look="primary"
            disabled={!adding}
            busy={store.isPending}
            onClick={() => store.mutate(request, { onSuccess: onClose })}
          >
            {adding ? `Add ${plural(adding, "memory", "memories")}` : "Add"}
          </Button>
        </Buttons>
      </div>
    </Dialog>
  );
}
