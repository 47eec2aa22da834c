import { X } from "lucide-react";
import { useEffect, useEffectEvent, useState } from "react";
import { useRead, useTeam } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Input, SearchBox, Select } from "../../ui/Form";
import { words } from "../../ui/format";
import { Problem } from "../../ui/States";
import type { Filters, useFilters } from "./filters";
import style from "./List.module.css";

const TYPING_MS = 250;

type Option = readonly [value: string, label: string];

const STATUSES = ["queued", "running", "waiting", "completed", "failed", "cancelled"].map(
  (status): Option => [status, words(status)],
);
const RATINGS: Option[] = [
  ["good", "Rated good"],
  ["bad", "Rated bad"],
];
const PERIODS: Option[] = [
  ["today", "Today"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
  ["dates", "Between dates"],
];

export function FilterBar({ filters, change, clear }: ReturnType<typeof useFilters>) {
  const models = useRead("ListModels", { cached: true });
  const workspaces = useRead("ListWorkspaces", { limit: 500 });
  const session = useRead("GetSession", { session_id: filters.session }, { enabled: !!filters.session, fixed: true });
  const team = useTeam();
  const places = workspaces.data?.workspaces ?? [];
  const namesakes = Map.groupBy(places, ({ name }) => name);

  const picker = (name: keyof Filters, options: Option[], also?: Partial<Filters>) => (
    <Select
      aria-label={words(name)}
      className={style.picker}
      data-set={!!filters[name]}
      value={filters[name]}
      onChange={({ target }) => change({ ...also, [name]: target.value })}
    >
      <option value="">Any {name}</option>
      {filters[name] && !options.some(([value]) => value === filters[name]) && <option>{filters[name]}</option>}
      {options.map(([value, label]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </Select>
  );
  const date = (name: "from" | "to") => (
    <Input
      type="date"
      aria-label={words(name)}
      defaultValue={filters[name]}
      onChange={({ target }) => change({ [name]: target.value })}
    />
  );
  return (
    <search className={style.filters} aria-label="Runs">
      <Search value={filters.search} onChange={(search) => change({ search })} />
      <div className="row wrap">
        {filters.session && (
          <Button className={style.session} title="Show every session" onClick={() => change({ session: "" })}>
            <span className="clip">Session: {session.data?.title ?? filters.session}</span>
            <X />
          </Button>
        )}
        {team && !filters.session && (
          <Select
            aria-label="Whose"
            className={style.picker}
            data-set={!!filters.whose}
            value={filters.whose}
            onChange={({ target }) => change({ whose: target.value })}
          >
            <option value="">Mine</option>
            <option value="shared">Shared with me</option>
          </Select>
        )}
        {picker("status", STATUSES)}
        {picker("model", models.data?.models.map(({ name }) => [name, name]) ?? [])}
        {picker(
          "workspace",
          places.map(({ workspace_id, name, path }) => [workspace_id, namesakes.get(name)?.length === 1 ? name : path]),
        )}
        {picker("rating", RATINGS)}
        {picker("period", PERIODS, { from: "", to: "" })}
        {filters.period === "dates" && (
          <span className="row wrap">
            {date("from")} to {date("to")}
          </span>
        )}
        {Object.entries(filters).some(([name, value]) => value && name !== "session") && (
          <Button look="quiet" onClick={clear}>
            Clear
          </Button>
        )}
      </div>
      <Problem error={models.error && `Models cannot be listed for the filter. ${models.error.message}`} />
    </search>
  );
}

function Search({ value, onChange }: { value: string; onChange: (value: string) => void }) {
  // What has been typed and is not in the URL yet.
  const [draft, setDraft] = useState<string>();
  const settle = useEffectEvent((text: string) => {
    onChange(text);
    setDraft(undefined);
  });
  useEffect(() => {
    if (draft === undefined) return;
    const timer = setTimeout(() => settle(draft), TYPING_MS);
    return () => clearTimeout(timer);
  }, [draft]);
  return (
    <SearchBox
      label="Search prompts, answers and files"
      value={draft ?? value}
      onChange={({ target }) => setDraft(target.value)}
    />
  );
}
