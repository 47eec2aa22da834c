import { useMutation } from "@tanstack/react-query";
import { type FormEvent, useState } from "react";
import { Link } from "wouter";
import { create } from "zustand";
import { call, type Of } from "../../api/client";
import { refresh, useMay } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Buttons, Dialog } from "../../ui/Dialog";
import { Checkbox, Choices, Field, TextArea } from "../../ui/Form";
import { count, plural, visible, words } from "../../ui/format";
import { Badge, Ticks } from "../../ui/Marks";
import { Problem } from "../../ui/States";
import { skillUrl } from "./links";
import style from "./Skills.module.css";
import { batches, type Folder, findSkills, skillFile } from "./upload";

const WAYS = [
  ["upload", "Upload a folder"],
  ["write", "Write one"],
] as const;
const BLANK = "---\nname: \ndescription: \n---\n\n";
const LISTED = 50;
const CHANGES = ["new", "updated", "unchanged", "skipped"] as const;

type Added = Of<"AddedSkill">;

// Closing the dialog by accident loses nothing.
const useDraft = create(() => ({ text: BLANK }));

/** Sends one SKILL.md with the files beside it. One that cannot be read is an error, so that it can be put right. */
export async function saveSkill(
  source: string,
  text: string,
  others: Folder["files"],
  team: boolean,
  local_only: boolean,
) {
  const folders = [{ source, files: [await skillFile("SKILL.md", new Blob([text])), ...others] }];
  const { added } = await call(team ? "AddTeamSkills" : "AddSkills", { folders, local_only });
  const { change, skill } = added[0] ?? {};
  if (change !== "skipped" || !skill) return added;
  // The library lists what it skipped, apart from any skill of that name. This has no folder to be mended in.
  await call(team ? "RemoveTeamSkill" : "RemoveSkill", { skill: skill.skill_id });
  throw new Error(skill.reason);
}

export function AddSkills({ onClose }: { onClose: () => void }) {
  const { text } = useDraft();
  const [way, setWay] = useState<(typeof WAYS)[number][0]>(text === BLANK ? "upload" : "write");
  const [added, setAdded] = useState<Added[]>([]);
  const admin = useMay("admin");
  const search = useMutation({
    mutationFn: async (files: File[]) => {
      const found = await findSkills(files);
      if (!found.length) throw new Error("There is no SKILL.md in that folder, or below it.");
      return found;
    },
  });
  const add = useMutation({
    mutationFn: async (form: FormData) => {
      const [team, local_only] = [form.has("team"), form.has("local_only")];
      setAdded([]);
      if (way === "write") {
        if (text.startsWith("---\nname: \n")) throw new Error("Give it a name, such as release-notes.");
        setAdded(await saveSkill("the dashboard", text, [], team, local_only));
        return useDraft.setState({ text: BLANK });
      }
      const upload_id = crypto.getRandomValues(new Uint32Array(3)).join("-");
      for await (const folders of batches(search.data ?? [])) {
        const reply = await call(team ? "AddTeamSkills" : "AddSkills", { folders, local_only, upload_id });
        setAdded((earlier) => [...earlier, ...reply.added]);
      }
    },
    onSettled: () => void refresh(),
  });
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    if (!add.isPending) add.mutate(new FormData(event.currentTarget));
  }
  if (add.isSuccess) return <Report added={added} onClose={onClose} />;
  return (
    <Dialog title="Add skills" wide={way === "write"} onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <Choices
          label="How"
          value={way}
          options={WAYS}
          onChange={(next) => {
            setWay(next);
            search.reset();
          }}
        />
        {way === "write" ? (
          <Field
            label="SKILL.md"
            hint="The description tells a model when to use it. A name that is there already makes a new version."
          >
            <TextArea
              className={style.editor}
              spellCheck={false}
              value={text}
              onChange={({ target }) => useDraft.setState({ text: target.value })}
            />
          </Field>
        ) : (
          <Field label="Folder" hint="One skill, or a tree of them. Files that usually hold secrets are not sent.">
            <input
              type="file"
              className={style.chooser}
              ref={(input) => input?.setAttribute("webkitdirectory", "")}
              onChange={({ target }) => search.mutate([...(target.files ?? [])])}
            />
          </Field>
        )}
        <Problem error={search.error} />
        <Checkbox name="local_only">Offer only in local-only sessions, for good</Checkbox>
        {admin && <Checkbox name="team">Add for the whole team</Checkbox>}
        <Problem error={add.error} />
        <Buttons>
          <span className="muted grow" role="status">
            {search.data &&
              (added.length ? `Sent ${count(added.length)} of ` : "Found ") + plural(search.data.length, "skill")}
          </span>
          <Button onClick={onClose}>Cancel</Button>
          <Button
            type="submit"
            look="primary"
            busy={add.isPending || search.isPending}
            disabled={way === "upload" && !search.data}
          >
            Add
          </Button>
        </Buttons>
      </form>
    </Dialog>
  );
}

function Report({ added, onClose }: { added: Added[]; onClose: () => void }) {
  const counts = CHANGES.map((change) => [added.filter((each) => each.change === change).length, change] as const);
  const weight = ({ change, skill }: Added) => (change === "skipped" ? 2 : skill?.warnings.length ? 1 : 0);
  const listed = added.toSorted((a, b) => weight(b) - weight(a)).slice(0, LISTED);
  return (
    <Dialog
      key="report"
      title={`Skills: ${counts.flatMap(([number, change]) => (number ? `${count(number)} ${change}` : [])).join(", ")}`}
      onClose={onClose}
    >
      <ul className="stack">
        {listed.map(({ skill, change }, place) => (
          <li key={place}>
            <div className="row">
              <Link href={skillUrl(skill?.skill_id ?? "")} className="clip grow">
                <strong>{visible(skill?.name ?? "")}</strong>
              </Link>
              <Badge tone={change === "skipped" ? "bad" : change === "unchanged" ? "neutral" : "good"}>
                {words(change)}
              </Badge>
            </div>
            {[skill?.reason, ...(skill?.warnings ?? [])].map(
              (note) =>
                note && (
                  <p key={note} className="muted">
                    <Ticks text={visible(note)} />
                  </p>
                ),
            )}
          </li>
        ))}
      </ul>
      {added.length > LISTED && <p className="muted">The library has the other {count(added.length - LISTED)}.</p>}
      <Buttons>
        <Button data-autofocus onClick={onClose}>
          Done
        </Button>
      </Buttons>
    </Dialog>
  );
}
