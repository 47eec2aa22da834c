// What people add to an edition: its front matter, and the providers' replies.
import { Plus, Trash2 } from "lucide-react";
import { useState } from "react";
import { call, type Of } from "../../api/client";
import { useChange, useMay } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Checkbox, Field, Input, TextArea } from "../../ui/Form";
import { lines, visible } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Item, List } from "../research/parts";
import style from "./Atlas.module.css";
import { Address, FormDialog } from "./parts";

interface Props {
  edition: Of<"AtlasEdition">;
  onClose: () => void;
}

const VOIDS = "The edition gets a new digest, which voids its approvals.";

export function EditFront({ edition: { edition_id, front: now }, onClose }: Props) {
  const edit = useChange("EditEdition");
  function send(field: (name: string) => string) {
    const authors = lines(field("authors")).map((line) => {
      const [name, affiliation, orcid] = line.split("|").map((part) => part.trim());
      return { name, affiliation, orcid };
    });
    const texts = ["title", "summary", "license", "disclosure"].map((name) => [name, field(name)]);
    const front = { ...Object.fromEntries(texts), authors, summary_generated: !!field("summary_generated") };
    edit.mutate({ edition_id, front, clear: Object.keys(front) }, { onSuccess: onClose });
  }
  const authors = now?.authors.map((it) => [it.name, it.affiliation, it.orcid].join(" | ").replace(/( \| )+$/, ""));
  return (
    <FormDialog title="Edit the edition" verb="Save" change={edit} send={send} onClose={onClose}>
      <p className="muted">{VOIDS}</p>
      <Field label="Title">
        <Input name="title" required defaultValue={now?.title} data-autofocus />
      </Field>
      <Field label="Authors" hint="One person to a line, as: Name | Affiliation | ORCID. The last is optional.">
        <TextArea name="authors" defaultValue={authors?.join("\n")} />
      </Field>
      <Field label="Summary" hint="Each figure in it must be a finding's.">
        <TextArea name="summary" defaultValue={now?.summary} />
      </Field>
      <Checkbox name="summary_generated" defaultChecked={now?.summary_generated}>
        A model wrote some of the summary
      </Checkbox>
      <Field label="Disclosure" hint="What AI did in the work.">
        <TextArea name="disclosure" defaultValue={now?.disclosure} />
      </Field>
      <Field label="Licence" hint="Such as CC-BY-4.0.">
        <Input name="license" defaultValue={now?.license} />
      </Field>
    </FormDialog>
  );
}

export function Replies({ edition }: Pick<Props, "edition">) {
  const { edition_id, replies } = edition;
  const admin = useMay("admin");
  const [adding, setAdding] = useState(false);
  const add = admin && (
    <Button icon={Plus} onClick={() => setAdding(true)}>
      Record a reply
    </Button>
  );
  return (
    <Section title="Providers' replies" note={!replies.length && "None is recorded."} actions={add}>
      {replies.length > 0 && (
        <List label="Replies">
          {replies.map(({ reply_id, provider, author, text, url, recorded_at, disputes }) => (
            <Item
              key={reply_id}
              name={visible(`${author}, for ${provider}`)}
              marks={disputes && <Badge tone="warn">Disputes a result</Badge>}
              aside={
                <>
                  <Time at={recorded_at} />
                  {admin && (
                    <Action
                      icon={Trash2}
                      label={`Remove the reply of ${provider}`}
                      ask={{ title: "Remove this reply?", detail: VOIDS, verb: "Remove" }}
                      run={() => call("RemoveEditionReply", { edition_id, reply_id })}
                    />
                  )}
                </>
              }
            >
              <p className={style.text}>{visible(text)}</p>
              <p className={style.small}>
                <Address url={url} />
              </p>
            </Item>
          ))}
        </List>
      )}
      {adding && <AddReply edition={edition} onClose={() => setAdding(false)} />}
    </Section>
  );
}

function AddReply({ edition: { edition_id }, onClose }: Props) {
  const add = useChange("AddEditionReply");
  function send(field: (name: string) => string) {
    const reply = { provider: field("provider"), author: field("author"), text: field("text"), url: field("url") };
    add.mutate({ edition_id, ...reply, disputes: !!field("disputes") }, { onSuccess: onClose });
  }
  return (
    <FormDialog title="Record a provider's reply" verb="Record" change={add} send={send} onClose={onClose}>
      <p className="muted">It is printed in the report. {VOIDS}</p>
      <Field label="Provider" hint="Its name here: what stands before the slash in a model's.">
        <Input name="provider" required data-autofocus />
      </Field>
      <Field label="Who answered">
        <Input name="author" required />
      </Field>
      <Field label="Their words">
        <TextArea name="text" required />
      </Field>
      <Field label="Where it can be read (optional)">
        <Input name="url" type="url" />
      </Field>
      <Checkbox name="disputes">They say that a result is wrong</Checkbox>
    </FormDialog>
  );
}
