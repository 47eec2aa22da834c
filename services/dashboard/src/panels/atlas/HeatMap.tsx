// Every measured model against every trait.
import { Grid3x3, SearchX } from "lucide-react";
import { useMay } from "../../api/queries";
import { LinkButton } from "../../ui/Button";
import { Choices, SearchBox, Select } from "../../ui/Form";
import { words } from "../../ui/format";
import { Empty, Loaded } from "../../ui/States";
import { useOptions } from "../models/useOptions";
import { Grid, Legend, type Row } from "./Grid";
import { newProbeUrl } from "./links";
import { modelOf, type Profile, useProfiles } from "./traits";

const SOURCES = [
  ["", "All"],
  ["probe", "Probed"],
  ["traffic", "In use"],
] as const;

export function HeatMap() {
  const [option, setOption] = useOptions();
  const [category, search] = [option("category"), option("q")];
  const source = SOURCES.find(([value]) => value === option("source"))?.[0] ?? "";
  const query = useProfiles({ category });
  const terms = search.toLowerCase().split(/\s+/);
  return (
    <Loaded query={query}>
      {({ traits, profiles, categories }) => {
        if (!profiles.length && !category) return <Unmeasured />;
        const measured = new Set(profiles.map(({ trait }) => trait));
        const columns = traits.filter((trait) => measured.has(trait.key) && (!source || trait.source === source));
        const all = rowsOf(profiles.filter(({ trait }) => columns.some(({ key }) => key === trait)));
        const rows = all.filter(({ model }) => terms.every((term) => model.toLowerCase().includes(term)));
        return (
          <div className="stack">
            <div className="row wrap">
              <SearchBox label="Search models" value={search} onChange={({ target }) => setOption("q", target.value)} />
              <Select
                aria-label="Category"
                value={category}
                onChange={({ target }) => setOption("category", target.value)}
              >
                <option value="">All work</option>
                {[...new Set([...categories, category])].filter(Boolean).map((name) => (
                  <option key={name} value={name}>
                    {words(name)}
                  </option>
                ))}
              </Select>
              <Choices label="Traits" value={source} options={SOURCES} onChange={(next) => setOption("source", next)} />
            </div>
            {rows.length ? (
              <>
                <Grid
                  traits={columns}
                  rows={rows}
                  among={all}
                  sort={option("sort")}
                  onSort={(sort) => setOption("sort", sort)}
                />
                <Legend />
              </>
            ) : (
              <Empty icon={SearchX} title={all.length ? "No measured model has that name" : "Nothing is measured here"}>
                {!all.length && category && "A category's traits come from calls of that kind, and not from probes."}
                <LinkButton href="/atlas">Show everything</LinkButton>
              </Empty>
            )}
          </div>
        );
      }}
    </Loaded>
  );
}

function rowsOf(profiles: Profile[]): Row[] {
  return [...Map.groupBy(profiles, modelOf)]
    .sort(([a], [b]) => a.localeCompare(b, undefined, { numeric: true }))
    .flatMap(([model, own]) => {
      const endpoints = Map.groupBy(own, ({ subject }) => subject?.endpoint ?? "");
      return [...endpoints].map(([endpoint, here]) => ({
        key: `${model} ${endpoint}`,
        model,
        endpoint: endpoints.size > 1 ? endpoint : "",
        profiles: new Map(here.map((profile) => [profile.trait, profile])),
      }));
    });
}

export function Unmeasured({ model = "" }: { model?: string }) {
  const admin = useMay("admin");
  return (
    <Empty icon={Grid3x3} title={model ? "This model has not been measured" : "No model has been measured yet"}>
      Traits are learned from the calls that runs make, at no cost.{" "}
      {admin ? "A probe measures a model at once, and shows its cost first." : "An admin can also probe a model."}
      {admin && (
        <LinkButton look="primary" href={newProbeUrl(model)}>
          {model ? "Probe it" : "Probe your first model"}
        </LinkButton>
      )}
    </Empty>
  );
}
