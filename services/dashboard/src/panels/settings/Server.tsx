// The server's settings, a table of config.toml at a time.
import { Check } from "lucide-react";
import type { FormEvent } from "react";
import { Link } from "wouter";
import { create } from "zustand";
import { ApiError, type Of } from "../../api/client";
import { useChange, useMay, useRead } from "../../api/queries";
import { Button } from "../../ui/Button";
import { plural, words } from "../../ui/format";
import { Card, Facts, Section } from "../../ui/Page";
import { Loaded, Problem } from "../../ui/States";
import { Notes } from "../models/Notes";
import { Rows } from "./Row";
import { SettingRow } from "./SettingRow";
import style from "./Settings.module.css";
import { fromField, type Setting, toField } from "./values";

type Settings = Of<"ServerSettings">;

// What has been typed, by table. It outlasts a visit to another page. `revision` is the file's when the typing began.
const useDrafts = create<Record<string, { revision: string; texts: Record<string, string> } | undefined>>(() => ({}));

function tableOf({ key }: Setting): string {
  return key.split(".")[0] ?? "";
}

export function Server({ table }: { table: string }) {
  const query = useRead("GetSettings", {});
  const drafts = useDrafts();
  return (
    <Loaded query={query}>
      {(all) => {
        const sorted = all.settings.toSorted((a, b) => Number(b.editable) - Number(a.editable));
        const tables = [...new Set(sorted.map(tableOf)), "providers"];
        const shown = tables.includes(table) ? table : "routing";
        return (
          <div className={style.server}>
            <nav aria-label="Groups of settings" className={style.groups}>
              {tables.map((each) => (
                <Link key={each} href={`/settings/server/${each}`} aria-current={each === shown ? "page" : undefined}>
                  {words(each)}
                  {drafts[each] && <span className={style.unsaved} role="img" aria-label=", not saved" />}
                </Link>
              ))}
            </nav>
            <div className="stack">
              <Notes notes={[all.problem, all.read_only, awaited(all.settings)]} />
              {shown === "providers" ? (
                <Providers all={all} />
              ) : (
                <Group key={shown} table={shown} all={all} reload={async () => (await query.refetch()).data} />
              )}
            </div>
          </div>
        );
      }}
    </Loaded>
  );
}

function awaited(settings: Setting[]): string | false {
  const keys = settings.filter((setting) => setting.awaits_restart).map(({ key }) => `\`${key}\``);
  return keys.length > 0 && `Restart Terret to apply ${keys.join(", ")}. On one machine, run \`terret restart\`.`;
}

interface GroupProps {
  table: string;
  all: Settings;
  reload: () => Promise<Settings | undefined>;
}

function Group({ table, all, reload }: GroupProps) {
  const admin = useMay("admin");
  const draft = useDrafts((drafts) => drafts[table]);
  const save = useChange("UpdateSettings");
  const settings = all.settings.filter((setting) => tableOf(setting) === table);
  const editable = settings.some((setting) => setting.editable);
  const open = admin && editable && !all.read_only;
  const edited = settings.filter(({ key }) => draft?.texts[key] !== undefined);

  function type(setting: Setting, text: string) {
    const { [setting.key]: _, ...texts } = draft?.texts ?? {};
    if (text !== toField(setting, setting.value)) texts[setting.key] = text;
    const revision = draft?.revision ?? all.revision;
    useDrafts.setState({ [table]: Object.keys(texts).length ? { revision, texts } : undefined });
    if (save.isSuccess) save.reset();
  }
  function discard() {
    useDrafts.setState({ [table]: undefined });
    save.reset();
  }
  async function submit(event: FormEvent) {
    event.preventDefault();
    if (!draft || save.isPending) return;
    const values = Object.fromEntries(edited.map((each) => [each.key, fromField(each, draft.texts[each.key] ?? "")]));
    const failure = await save.mutateAsync({ values, revision: draft.revision }).then(
      () => undefined,
      (error: Error) => error,
    );
    if (failure && !(failure instanceof ApiError && failure.kind === "conflict")) return;
    // The page now shows the file as it is, so the next save may build on that.
    const revision = (await reload())?.revision ?? draft.revision;
    useDrafts.setState(({ [table]: now }) => ({
      [table]: !now || (now === draft && !failure) ? undefined : { ...now, revision },
    }));
  }

  const errors = new Map(settings.map(({ key }) => [key, faultsIn(save.error, key)]));
  const placed = [...errors.values()].some(Boolean);
  const file = all.path || "config.toml";
  const note = !editable
    ? `Change these in ${file}${settings.some((each) => each.needs_restart) ? ", and then restart Terret" : ""}.`
    : admin
      ? `They hold for every user, and are saved in ${file}.`
      : "Only an admin can change these.";
  return (
    <Section title={words(table)} note={note}>
      <form className="stack" onSubmit={submit}>
        <Rows>
          {settings.map((setting) => (
            <SettingRow
              key={setting.key}
              setting={setting}
              draft={draft?.texts[setting.key]}
              error={errors.get(setting.key)}
              onChange={open ? (text) => type(setting, text) : undefined}
            />
          ))}
        </Rows>
        {open && (
          <div className={style.saving}>
            <span className="row" role="status">
              {draft && `${plural(edited.length, "change")} not saved`}
              {!draft && save.data && (
                <>
                  <Check />
                  {save.data.needs_restart.length ? "Saved. It applies after a restart." : "Saved, and in force."}
                </>
              )}
            </span>
            <Problem error={placed ? null : save.error} />
            {draft && <Button onClick={discard}>Discard</Button>}
            <Button type="submit" look="primary" busy={save.isPending}>
              Save
            </Button>
          </div>
        )}
      </form>
    </Section>
  );
}

/** A refusal has a line for each fault, which starts with the key and the entry that it is in. */
function faultsIn(error: Error | null, key: string): string {
  return (error?.message.split("\n") ?? [])
    .flatMap((line) => {
      const found = line.trim().startsWith(key) && /^(?:\[(\d+)\]|\.(.*?))?: (.*)/.exec(line.trim().slice(key.length));
      if (!found) return [];
      const [, place, name, fault] = found;
      return place ? `Entry ${Number(place) + 1}: ${fault}` : name ? `${name}: ${fault}` : `Not saved: ${fault}`;
    })
    .join("\n");
}

function Providers({ all }: { all: Settings }) {
  const note = (
    <>
      {all.providers.length ? "Those in" : "There are none in"} {all.path || "config.toml"}, where an edit applies at
      once. Others are <Link href="/models/providers">added under Models</Link>.
    </>
  );
  return (
    <Section title="Providers" note={note}>
      {all.providers.map(({ name, values }) => (
        <Card key={name} className="stack">
          <strong>{name}</strong>
          <Facts facts={Object.entries(values)} />
        </Card>
      ))}
    </Section>
  );
}
