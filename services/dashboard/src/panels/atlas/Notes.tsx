// What operators have written about a model.
import { Plus, Trash2 } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { call, type Of } from "../../api/client";
import { useChange, useMay } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Checkbox, Field, TextArea } from "../../ui/Form";
import { lines, visible } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Item, List } from "../research/parts";
import style from "./Atlas.module.css";
import { profileUrl } from "./links";
import { Address, FormDialog } from "./parts";
import { useTitles } from "./traits";

interface About {
  model: string;
  trait?: string;
  /** The profile that a new note cites to begin with. */
  profileId?: string;
}

const DELETING = {
  title: "Delete this note?",
  detail: "A contradiction that it raised stays until it is resolved.",
  verb: "Delete",
};

export function Notes({ notes, ...about }: About & { notes: Of<"AtlasNote">[] }) {
  const admin = useMay("admin");
  const [adding, setAdding] = useState(false);
  const titleOf = useTitles();
  const add = admin && (
    <Button icon={Plus} onClick={() => setAdding(true)}>
      Add a note
    </Button>
  );
  return (
    <Section title="Notes" note={!notes.length && "No admin has written one."} actions={add}>
      {notes.length > 0 && (
        <List label="Notes">
          {notes.map(({ note_id, author, time, trait, text, evidence, contradicts }) => (
            <Item
              key={note_id}
              name={author}
              marks={
                <>
                  <Badge>{trait ? titleOf(trait) : "The whole model"}</Badge>
                  {contradicts && <Badge tone="warn">Disputes the measurement</Badge>}
                </>
              }
              aside={
                <>
                  <Time at={time} />
                  {admin && (
                    <Action
                      icon={Trash2}
                      label={`Delete the note by ${author}`}
                      ask={DELETING}
                      run={() => call("DeleteAtlasNote", { note_id })}
                    />
                  )}
                </>
              }
            >
              <p className={style.text}>{visible(text)}</p>
              <p className={style.small}>
                Evidence:{" "}
                {evidence.flatMap((cited, place) => [
                  place ? ", " : "",
                  cited.startsWith("prf_") ? (
                    <Link key={place} href={profileUrl(cited)}>
                      {cited === about.profileId ? "this profile" : cited}
                    </Link>
                  ) : (
                    <Address key={place} url={cited} />
                  ),
                ])}
              </p>
            </Item>
          ))}
        </List>
      )}
      {adding && <AddNote {...about} onClose={() => setAdding(false)} />}
    </Section>
  );
}

function AddNote({ model, trait, profileId, onClose }: About & { onClose: () => void }) {
  const add = useChange("AddAtlasNote");
  function send(field: (name: string) => string) {
    const note = { text: field("text"), evidence: lines(field("evidence")), contradicts: !!field("contradicts") };
    add.mutate({ model, trait, ...note }, { onSuccess: onClose });
  }
  return (
    <FormDialog title="Add a note" verb="Add" change={add} send={send} onClose={onClose}>
      <Field label="What you saw" hint="Every user can read it, under your name.">
        <TextArea name="text" required data-autofocus />
      </Field>
      <Field
        label="Evidence"
        hint="One to a line: a web address, or the id of a profile or of an observation of yours."
      >
        <TextArea name="evidence" required defaultValue={profileId} spellCheck={false} />
      </Field>
      <Checkbox name="contradicts">It disputes the measurement, and holds up publishing until resolved</Checkbox>
    </FormDialog>
  );
}
