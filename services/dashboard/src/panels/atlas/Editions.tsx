// The editions, newest first.
import { BookOpen, Plus } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { useChange, useMay, usePages } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Checkbox, Choices, Field, Input, Select } from "../../ui/Form";
import { plural, visible, words } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import { Empty, Loaded, More } from "../../ui/States";
import { useOptions } from "../models/useOptions";
import { Item, List } from "../research/parts";
import style from "./Atlas.module.css";
import { editionUrl } from "./links";
import { Digest, FormDialog } from "./parts";
import { modelOf, useProfiles } from "./traits";

const KINDS = [
  ["", "All"],
  ["snapshot", "Snapshots"],
  ["draft", "Drafts"],
  ["candidate", "Candidates"],
] as const;

export function Editions() {
  const [option, setOption] = useOptions();
  const kind = KINDS.find(([value]) => value === option("kind"))?.[0] ?? "";
  const query = usePages("ListEditions", { kind: kind || undefined }, (page) => page.editions, { keep: true });
  const [making, setMaking] = useState(false);
  const admin = useMay("admin");
  const empty = (
    <Empty icon={BookOpen} title={`There is no ${kind || "edition"} yet`}>
      An edition is a report of the measured traits, with their evidence. Once a model is measured, a snapshot is made
      each week, a draft each month and a candidate each quarter. {admin ? "You" : "An admin"} can also make one now.
    </Empty>
  );
  return (
    <div className="stack">
      <div className="row wrap">
        <Choices label="Kind" value={kind} options={KINDS} onChange={(next) => setOption("kind", next)} />
        <span className="grow" />
        {admin && (
          <Button icon={Plus} onClick={() => setMaking(true)}>
            Make an edition
          </Button>
        )}
      </div>
      <Loaded query={query} empty={empty}>
        {(editions) => (
          <List label="Editions">
            {editions.map(({ edition_id, kind, front, period, model_count, claim_count, digest, created_at }) => (
              <Item
                key={edition_id}
                name={visible(front?.title || edition_id)}
                href={editionUrl(edition_id)}
                marks={<Badge tone={kind === "candidate" ? "accent" : "neutral"}>{words(kind)}</Badge>}
                aside={<Time at={created_at} />}
              >
                <span className={style.small}>
                  {period && `${period} · `}
                  {plural(claim_count, "claim")} on {plural(model_count, "model")} · <Digest of={digest} />
                </span>
              </Item>
            ))}
          </List>
        )}
      </Loaded>
      <More query={query} />
      {making && <MakeEdition onClose={() => setMaking(false)} />}
    </div>
  );
}

function MakeEdition({ onClose }: { onClose: () => void }) {
  const make = useChange("MakeEdition");
  const [, go] = useLocation();
  const measured = [...new Set(useProfiles({ category: "" }).data?.profiles.map(modelOf))];
  const [models, setModels] = useState<string[]>([]);
  function send(field: (name: string) => string) {
    const kind = KINDS.find(([value]) => value === field("kind"))?.[0];
    make.mutate({ kind, models, title: field("title") }, { onSuccess: ({ edition_id }) => go(editionUrl(edition_id)) });
  }
  return (
    <FormDialog title="Make an edition" verb="Make it" change={make} send={send} onClose={onClose}>
      <Field label="Kind" hint="It takes today's evidence, without what is local-only. Nothing is published.">
        <Select name="kind" data-autofocus>
          <option value="draft">Draft, to read and correct</option>
          <option value="candidate">Candidate, which can be published</option>
          <option value="snapshot">Snapshot, for the record</option>
        </Select>
      </Field>
      <Field label="Title (optional)">
        <Input name="title" />
      </Field>
      <details className={style.fold}>
        <summary>
          {models.length ? `Only ${plural(models.length, "model")}` : "All measured models, unless you tick some"}
        </summary>
        <div className={style.models}>
          {measured.map((model) => (
            <Checkbox
              key={model}
              checked={models.includes(model)}
              onChange={({ target }) =>
                setModels(target.checked ? [...models, model] : models.filter((it) => it !== model))
              }
            >
              {model}
            </Checkbox>
          ))}
        </div>
      </details>
    </FormDialog>
  );
}
