// The catalog. It is searched and sorted here, so that typing sends nothing.
import { Boxes, SearchX } from "lucide-react";
import { useState } from "react";
import { Button, LinkButton } from "../../ui/Button";
import { SearchBox, Select } from "../../ui/Form";
import { count, money, plural } from "../../ui/format";
import { Badge } from "../../ui/Marks";
import { Empty, Loaded } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import { type Catalog, type Model, price, useCatalog } from "./catalog";
import { ModelName } from "./ModelName";
import style from "./Models.module.css";
import { Notes } from "./Notes";
import { useOptions } from "./useOptions";

const PAGE = 50;

const KINDS = new Map<string, [string, (model: Model) => boolean]>([
  ["", ["All models", () => true]],
  ["local", ["Local", (model) => model.local]],
  ["cloud", ["Cloud", (model) => !model.local]],
  ["tools", ["With native tools", (model) => model.tools]],
  ["images", ["Taking images", (model) => model.images]],
  ["free", ["Free", (model) => model.input_price === 0 && model.output_price === 0]],
  ["used", ["Used by you", (model) => model.calls > 0]],
  ["failing", ["Failing", (model) => model.problem !== ""]],
]);

// A model of unknown price has none of these, and goes last either way.
const ORDERS = new Map<string, [string, (model: Model) => number]>([
  ["", ["Most used", (model) => -model.calls]],
  ["name", ["By name", () => 0]],
  ["cheap", ["Cheapest", (model) => (model.input_price ?? Infinity) + (model.output_price ?? Infinity)]],
  ["dear", ["Most expensive", (model) => -(model.input_price ?? -Infinity) - (model.output_price ?? -Infinity)]],
  ["context", ["Largest context", (model) => -model.context]],
  ["spent", ["Most spent", (model) => -model.spent_usd]],
]);

const byName = new Intl.Collator(undefined, { numeric: true }).compare;

const COLUMNS: Column<Model>[] = [
  {
    name: "Model",
    kind: "main",
    cell: ({ name, local, problem }) => (
      <span className={style.named}>
        <ModelName name={name} />
        {local && <Badge>Local</Badge>}
        {problem && <Badge tone="bad">Failing</Badge>}
      </span>
    ),
  },
  {
    name: "Takes",
    minor: true,
    cell: ({ tools, images }) => (
      <span className="muted">{["Text", images && "images", tools && "tools"].filter(Boolean).join(", ")}</span>
    ),
  },
  { name: "Context", kind: "number", minor: true, cell: ({ context }) => count(context) },
  { name: "In", kind: "number", cell: (model) => price(model.input_price) },
  { name: "Out", kind: "number", cell: (model) => price(model.output_price) },
  { name: "Your calls", kind: "number", minor: true, cell: ({ calls }) => (calls ? count(calls) : "") },
  { name: "Spent", kind: "number", minor: true, cell: ({ spent_usd }) => (spent_usd ? money(spent_usd) : "") },
];

export function ModelList() {
  return <Loaded query={useCatalog()}>{(catalog) => <Listing catalog={catalog} />}</Loaded>;
}

function Listing({ catalog }: { catalog: Catalog }) {
  const [option, setOption] = useOptions();
  const [limit, setLimit] = useState(PAGE);
  const wanted = option("q").toLowerCase().split(/\s+/);
  const [provider, fits, rank] = [option("provider"), KINDS.get(option("only"))?.[1], ORDERS.get(option("sort"))?.[1]];
  const found = catalog.models
    .filter((model) => (!provider || model.provider === provider) && (!fits || fits(model)))
    .filter(({ name }) => wanted.every((word) => name.toLowerCase().includes(word)))
    .sort((a, b) => (rank && rank(a) - rank(b)) || byName(a.name, b.name));
  const choose = (name: string, label: string, choices: [string, string][]) => (
    <Select aria-label={label} value={option(name)} onChange={({ target }) => setOption(name, target.value)}>
      {choices.map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </Select>
  );
  const providers = new Set([...catalog.providers.map(({ name }) => name), provider].filter(Boolean));
  const unlisted = catalog.problems.filter((each) => !catalog.models.some((model) => model.provider === each.provider));
  return (
    <div className="stack">
      <Notes
        notes={[
          ...catalog.warnings,
          catalog.barred > 0 && `Left out: ${catalog.barred} that an admin has not allowed.`,
          ...unlisted.map(({ problem }) => problem),
          catalog.local_only && "Cloud models are left out, since this server keeps everything local.",
        ]}
      />
      {catalog.models.length ? (
        <div className="row wrap">
          <SearchBox
            label="Search models"
            value={option("q")}
            onChange={({ target }) => setOption("q", target.value)}
          />
          {choose("provider", "Provider", [
            ["", "All providers"],
            ...[...providers].map((name): [string, string] => [name, name]),
          ])}
          {choose("only", "Show", labels(KINDS))}
          {choose("sort", "Sort", labels(ORDERS))}
        </div>
      ) : (
        <Empty icon={Boxes} title={unlisted.length ? "No provider has given its models" : "No models yet"}>
          <span>
            An admin can add a provider, or run a model on the server with <code>terret models pull</code>.
          </span>
        </Empty>
      )}
      {catalog.models.length > 0 && (
        <p className={style.small} role="status">
          {found.length < catalog.models.length && `${count(found.length)} of `}
          {plural(catalog.models.length, "model")}. Prices are for a million tokens.
        </p>
      )}
      {found.length > 0 && (
        <Table label="Models" rows={found.slice(0, limit)} rowKey={({ name }) => name} columns={COLUMNS} />
      )}
      {found.length > limit && (
        <Button look="quiet" onClick={() => setLimit(limit + 10 * PAGE)}>
          Show more ({count(found.length - limit)} left)
        </Button>
      )}
      {catalog.models.length > 0 && !found.length && (
        <Empty icon={SearchX} title="No model matches">
          <LinkButton href="/models">Clear the filters</LinkButton>
        </Empty>
      )}
    </div>
  );
}

function labels(table: Map<string, [string, unknown]>): [string, string][] {
  return [...table].map(([value, [text]]) => [value, text]);
}
