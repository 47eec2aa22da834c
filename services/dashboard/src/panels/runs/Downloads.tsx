import { Download } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { usePages } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { bytes, count, visible, words } from "../../ui/format";
import { Section } from "../../ui/Page";
import { Loaded, More } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Pictures } from "./parts";
import style from "./Run.module.css";
import { saveFile, saveLog, saveOutput, savePatch, wasShortened } from "./saving";
import { eventOf, type Step } from "./steps";

const FIRST = 24;

export function Downloads({ run: { run_id }, steps }: { run: Of<"Run">; steps: Step[] }) {
  const query = usePages("ListArtifacts", { run_id, limit: 200 }, (page) => [page]);
  const [unpatched, setUnpatched] = useState<string[]>([]);
  const [shown, setShown] = useState(FIRST);
  const files = query.data?.flatMap((page) => page.artifacts);
  const outputs = steps.flatMap((step) => {
    const result = eventOf(step, "tool_finished");
    return result && wasShortened(result) ? [{ step, result }] : [];
  });
  const seen = steps.flatMap(({ events }) => events.flatMap((event) => ("images" in event ? event.images : [])));
  const images = [...new Map(seen.map((image) => [image.image_id, image])).values()];
  const more = (all: number) =>
    all > shown && (
      <Button look="quiet" onClick={() => setShown(shown * 5)}>
        Show more ({count(all - shown)} left)
      </Button>
    );
  return (
    <>
      <Section
        title="Files"
        note="As the run left them, whatever has become of them since."
        actions={
          !!files?.length && (
            <Action icon={Download} run={async () => setUnpatched(await savePatch(run_id))}>
              Patch for git apply
            </Action>
          )
        }
      >
        <div role="status" className={style.status}>
          {unpatched.length > 0 && <p>The patch leaves out: {unpatched.join(", ")}.</p>}
        </div>
        <Loaded
          query={{ ...query, data: files }}
          empty={<p className={style.none}>No files are on record for this run.</p>}
        >
          {(rows) => (
            <Table
              label="Files"
              rows={rows}
              rowKey={({ path }) => path}
              columns={[
                { name: "Path", kind: "main", cell: ({ path }) => <code title={path}>{visible(path)}</code> },
                { name: "Change", minor: true, cell: ({ kind }) => words(kind) },
                {
                  name: "Content",
                  kind: "number",
                  cell: ({ path, withheld, size_bytes }) =>
                    withheld ? (
                      <span className="muted">{words(withheld)}</span>
                    ) : (
                      <span className={style.save}>
                        {bytes(size_bytes)}
                        <Action icon={Download} label={`Download ${path}`} run={() => saveFile(run_id, path)} />
                      </span>
                    ),
                },
              ]}
            />
          )}
        </Loaded>
        <More query={query} />
        {!!query.data?.[0]?.left_out.length && <p className="muted">Not kept: {query.data[0].left_out.join(", ")}.</p>}
      </Section>
      {outputs.length > 0 && (
        <Section title="Long outputs" note="The model was given only a part of these. Any other output is in its step.">
          <Table
            label="Long outputs"
            rows={outputs.slice(0, shown)}
            rowKey={({ step }) => step.id}
            columns={[
              {
                name: "Call",
                kind: "main",
                cell: ({ step }) => (
                  <>
                    <Link href={`/runs/${run_id}/steps/${step.id}`}>{step.name}</Link>{" "}
                    <span className="muted">{visible(step.about)}</span>
                  </>
                ),
              },
              {
                name: "Output",
                kind: "number",
                cell: ({ step, result }) => (
                  <span className={style.save}>
                    <Action
                      icon={Download}
                      label={`Download the output of ${step.about}`}
                      run={() => saveOutput(result)}
                    />
                  </span>
                ),
              },
            ]}
          />
          {more(outputs.length)}
        </Section>
      )}
      {images.length > 0 && (
        <Section title="Images" note="As they were prepared for the model.">
          <Pictures images={images.slice(0, shown)} />
          {more(images.length)}
        </Section>
      )}
      <Section
        title="Log"
        note="Every stored event of the run, as JSON Lines."
        actions={
          <Action icon={Download} run={() => saveLog(run_id)}>
            Download the log
          </Action>
        }
      >
        {null}
      </Section>
    </>
  );
}
