// The controls under a message: its mode, model, skills and privacy.
import clsx from "clsx";
import {
  Boxes,
  Map as Chart,
  FilePen,
  Hand,
  Lock,
  LockOpen,
  MessageSquare,
  ShieldCheck,
  Telescope,
  WandSparkles,
  Zap,
} from "lucide-react";
import type { Of } from "../../api/client";
import { useBarredModes, useRead } from "../../api/queries";
import { Button } from "../../ui/Button";
import { confirm } from "../../ui/Dialog";
import { count, money } from "../../ui/format";
import { Menu, MenuItem, Popover } from "../../ui/Menu";
import style from "./Composer.module.css";
import type { Draft } from "./draft";
import { matches, type Options, Picker } from "./Picker";
import { BesideLink } from "./parts";

interface Props {
  draft: Draft;
  change: (part: Partial<Draft>) => void;
  workspaceId: string;
  localOnly: boolean;
  /** A run under way keeps the mode and model that it began with. */
  running?: Of<"Run">;
}

export const MODES = {
  ask: ["Ask first", Hand, "Asks before each change and command"],
  "accept-edits": ["Accept edits", FilePen, "Edits files, and asks before commands"],
  "accept-all": ["Accept all", Zap, "Edits files and runs commands in the sandbox without asking"],
  plan: ["Plan", Chart, "Reads and plans, and changes nothing"],
} as const;

const AUTOMATIC = [
  ["", "Default", "The model last named in this chat, or else your settings"],
  ["balanced", "Auto, balanced", "Terret weighs quality against cost and speed"],
  ["cheapest", "Auto, cheapest", "Terret leans to the lowest cost"],
  ["best", "Auto, best", "Terret leans to the best quality"],
] as const;

const KEPT = "A run keeps the mode and model that it began with";

export function ModePicker({ draft, change, running }: Props) {
  const barred = useBarredModes();
  const mode = (running?.kind === "turn" ? running.mode : draft.mode) || (barred.includes("ask") ? "plan" : "ask");
  const offered = (Object.keys(MODES) as (keyof typeof MODES)[]).filter((each) => !barred.includes(each));
  const [name, icon] = MODES[mode];
  return (
    <Menu
      button={
        <Button
          look="quiet"
          icon={icon}
          aria-label={`Mode: ${name}`}
          title={running && KEPT}
          disabled={Boolean(running)}
          className={clsx(mode === "accept-all" && style.bold)}
        >
          {name}
        </Button>
      }
    >
      {offered.map((each) => (
        <MenuItem
          key={each}
          icon={MODES[each][1]}
          hint={MODES[each][2]}
          checked={each === mode}
          // The default is left unsaid, so that a message can steer a run in any mode.
          onSelect={() => change({ mode: each === "ask" ? "" : each })}
        >
          {MODES[each][0]}
        </MenuItem>
      ))}
    </Menu>
  );
}

const BACKINGS = {
  "": ["Plain", MessageSquare, "The answer is not checked"],
  factual: ["Factual", ShieldCheck, "Its claims are checked against what the chat has read"],
  research: ["Research", Telescope, "Searches and reads without asking, and writes a report with checked citations"],
} as const;

export function BackingPicker({ draft: { backing }, change, running }: Props) {
  const [name, icon] = BACKINGS[backing];
  const button = backing ? (
    <Button look="quiet" icon={icon} aria-label={`Answer: ${name}`} className={style.on} disabled={Boolean(running)}>
      {name}
    </Button>
  ) : (
    <Button icon={Telescope} label="Research, or check the facts" disabled={Boolean(running)} />
  );
  return (
    <Menu button={button}>
      {(Object.keys(BACKINGS) as Draft["backing"][]).map((each) => (
        <MenuItem
          key={each}
          icon={BACKINGS[each][1]}
          hint={BACKINGS[each][2]}
          checked={each === backing}
          onSelect={() => change({ backing: each })}
        >
          {BACKINGS[each][0]}
        </MenuItem>
      ))}
    </Menu>
  );
}

export function ModelPicker({ draft, change, localOnly, running }: Props) {
  const named = draft.model !== "auto" && draft.model;
  const name = named || AUTOMATIC.find(([preference]) => preference === draft.preference)?.[1];
  function useOptions(search: string): Options {
    const { data, error } = useRead("ListModels", { local_only: localOnly, cached: true });
    const automatic = AUTOMATIC.map(([preference, name, hint]) => ({
      id: `auto ${preference}`,
      name,
      hint,
      chosen: !named && preference === draft.preference,
      choose: () => change({ model: preference && "auto", preference }),
    }));
    const models = (data?.models ?? []).map((model) => ({
      id: model.name,
      name: model.name,
      hint: model.problem || about(model),
      chosen: model.name === named,
      choose: () => change({ model: model.name, preference: "" }),
    }));
    const options = [...automatic, ...models].filter((option) => matches(option.name, search));
    return {
      options,
      error,
      note: data?.problems.map(({ provider, problem }) => `${provider}: ${problem}`).join("\n"),
    };
  }
  const button = (
    <Button
      look="quiet"
      icon={Boxes}
      aria-label={`Model: ${name}`}
      title={running && KEPT}
      disabled={Boolean(running)}
      className={style.shrinks}
    >
      <span className="clip">{name}</span>
    </Button>
  );
  return <Picker label="Models" button={button} useOptions={useOptions} />;
}

function about({ local, context, input_price, output_price }: Of<"Model">): string {
  const priced = input_price !== undefined && output_price !== undefined;
  const price = !priced
    ? "price unknown"
    : input_price || output_price
      ? `${money(input_price)} in, ${money(output_price)} out a million`
      : "free";
  return `${local ? "Local" : "Cloud"} · ${count(context)} tokens · ${price}`;
}

export function SkillPicker({ draft: { skills }, change, workspaceId, localOnly }: Props) {
  function useOptions(search: string): Options {
    const place = { workspace_id: workspaceId };
    const listed = useRead("ListSkills", { ...place, status: "active", limit: 500 });
    const query = search.trim();
    const found = useRead(
      "SearchSkills",
      { ...place, query, local_only: localOnly },
      { enabled: query !== "", keep: true },
    );
    const byName = listed.data?.skills.filter(
      (skill) => (localOnly || !skill.local_only) && matches(skill.name, query),
    );
    const byMeaning = (query && found.data?.skills.filter((skill) => skill.close || skill.name === query)) || [];
    const all = byName && new Map([...byName, ...byMeaning].map(({ name, description }) => [name, description]));
    return {
      options:
        all &&
        [...all].map(([name, hint]) => ({
          id: name,
          name,
          hint,
          chosen: skills.includes(name),
          choose: () =>
            change({ skills: skills.includes(name) ? skills.filter((each) => each !== name) : [...skills, name] }),
        })),
      error: listed.error ?? found.error,
      note: listed.data?.total === 0 && (
        <>
          You have no skills yet. Add some under <BesideLink href="/skills">Skills</BesideLink>.
        </>
      ),
    };
  }
  return <Picker label="Skills" button={<Button icon={WandSparkles} label="Use a skill" />} useOptions={useOptions} />;
}

const LOCAL_ONLY = "Only local models are used, and commands have no network.";

export function LocalOnly({ draft, change, fixed }: Props & { fixed: boolean }) {
  const on = (
    <Button
      look="quiet"
      icon={Lock}
      className={style.on}
      aria-pressed={fixed ? undefined : true}
      onClick={fixed ? undefined : () => change({ localOnly: false })}
    >
      Local only
    </Button>
  );
  if (fixed) {
    return (
      <Popover label="Local only" button={on}>
        <p>{LOCAL_ONLY} This cannot be turned off for this chat or its forks. Start a new chat to use cloud models.</p>
      </Popover>
    );
  }
  async function turnOn() {
    const detail = `${LOCAL_ONLY} Once you send a message, this cannot be turned off for this chat or its forks.`;
    if (await confirm({ title: "Keep this chat local?", detail, verb: "Keep it local" })) change({ localOnly: true });
  }
  return draft.localOnly ? on : <Button icon={LockOpen} label="Local only" aria-pressed={false} onClick={turnOn} />;
}
