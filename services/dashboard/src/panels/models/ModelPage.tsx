// One model: its facts and where each comes from, its health, and how it has done.
import { Grid3x3, SearchX } from "lucide-react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { useRead } from "../../api/queries";
import { CopyButton, LinkButton } from "../../ui/Button";
import { count, money, words } from "../../ui/format";
import { Badge, Status } from "../../ui/Marks";
import { Card, Facts, Figures, Page, Section } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import { traitsUrl } from "../atlas/links";
import { type Catalog, circuitOf, ORIGINS, price, useCatalog } from "./catalog";
import { Effects } from "./Effects";
import style from "./Models.module.css";
import { Notes } from "./Notes";
import { Avoided } from "./Providers";
import { Standings } from "./Scoreboard";
import { useOptions } from "./useOptions";

const SOURCES: Record<string, string> = {
  settings: "Settings",
  provider: "Provider",
  "genai-prices": "genai-prices",
  preset: "Preset",
  assumed: "Assumed",
  atlas: "Measured",
};

export function ModelPage() {
  const [option] = useOptions();
  const name = option("name");
  return (
    <Page
      title={name || "Model"}
      parent={["/models", "Models"]}
      actions={name && <CopyButton text={name} label="Copy the name" />}
    >
      <Loaded query={useCatalog()}>
        {/* Asking for a name that is unknown would make the router ask its providers, at each refresh. */}
        {(catalog) =>
          catalog.models.some((model) => model.name === name) ? (
            <Known name={name} catalog={catalog} />
          ) : (
            <Missing name={name} catalog={catalog} />
          )
        }
      </Loaded>
    </Page>
  );
}

function Missing({ name, catalog }: { name: string; catalog: Catalog }) {
  const problem = catalog.problems.find(({ provider }) => name.startsWith(`${provider}/`))?.problem;
  const otherwise = catalog.local_only
    ? "Cloud models are left out, since this server keeps everything local."
    : "Its provider may have dropped it, or been removed.";
  return (
    <>
      <Notes notes={[problem]} />
      <Empty icon={SearchX} title="This model is not in the catalog">
        {!problem && otherwise}
        <LinkButton href="/models">See all models</LinkButton>
      </Empty>
    </>
  );
}

function Known({ name, catalog }: { name: string; catalog: Catalog }) {
  const board = useRead("GetScoreboard", {});
  return (
    <>
      <Loaded query={useRead("ShowModel", { name })}>
        {(details) => details.model && <Details details={details} model={details.model} catalog={catalog} />}
      </Loaded>
      <Section title="Your results" note="In the last 30 days.">
        <Loaded query={board}>
          {({ standings }) => {
            const own = standings.filter(({ model }) => model === name);
            if (!own.length) return <p className="muted">You have not used it in that time.</p>;
            return <Standings by="category" label="Your results by category" standings={own} />;
          }}
        </Loaded>
      </Section>
    </>
  );
}

function Details({ details, model, catalog }: { details: Of<"ModelDetails">; model: Of<"Model">; catalog: Catalog }) {
  const { provider, origins } = details;
  const circuit = circuitOf(catalog, model);
  const tokens = (number: number) => `${number.toLocaleString()} tokens`;
  const facts = [
    ["context", "Context", tokens(model.context)],
    ["max_output", "Longest reply", tokens(model.max_output)],
    ["tools", "Tools", model.tools ? "Native" : "Constrained output"],
    ["images", "Images", model.images ? "Yes" : "No"],
    ["schemas", "JSON Schema", details.schemas ? "Yes" : "No"],
    ["input_price", "Input price", words(price(model.input_price))],
    ["output_price", "Output price", words(price(model.output_price))],
  ] as const;
  const cache = `The cache costs ${price(details.cached_price)} to read and ${price(details.cache_write_price)} to write.`;
  return (
    <>
      <div className="stack">
        <div className="row wrap">
          <Status tone={model.problem ? "bad" : "good"}>{model.problem ? "Failing" : "No known problem"}</Status>
          <Badge>{model.local ? "Local" : "Cloud"}</Badge>
          {!details.by_default && <Badge>Only when named, or to stay local</Badge>}
          <span className="grow" />
          <LinkButton icon={Grid3x3} href={traitsUrl(model.name)}>
            Measured traits
          </LinkButton>
        </div>
        {circuit && <Avoided circuit={circuit} />}
        <Notes notes={[!circuit && model.problem, model.warning]} />
        <Effects effects={model.effects} />
        {details.description && <p className={style.about}>{details.description}</p>}
      </div>
      <Card>
        <Figures
          figures={[
            ["Context", count(model.context)],
            ["A million in", price(model.input_price)],
            ["A million out", price(model.output_price)],
            ["Your calls", count(model.calls)],
            ["You spent", model.input_price === undefined && !model.spent_usd ? "unknown" : money(model.spent_usd)],
          ]}
        />
      </Card>
      <div className={style.halves}>
        <Section title="What is known">
          <Table
            label="Facts and their sources"
            rows={facts}
            rowKey={([key]) => key}
            columns={[
              { name: "Fact", cell: ([, title]) => title },
              { name: "Value", cell: ([key, , value]) => (origins[key] ? value : "Unknown") },
              {
                name: "Source",
                cell: ([key]) => <span className="muted">{SOURCES[origins[key] ?? ""] ?? origins[key]}</span>,
              },
            ]}
          />
          <p className={style.small}>
            Prices are for a million tokens. {model.input_price ? cache : ""}{" "}
            {details.price_varies && "Long prompts, or some times of day, cost more."}
          </p>
        </Section>
        {provider && (
          <Section title="Provider">
            <Card>
              <Facts
                facts={[
                  [
                    "Name",
                    <Link key="name" href={`/models?${new URLSearchParams({ provider: provider.name })}`}>
                      {provider.name}
                    </Link>,
                  ],
                  ["Address", provider.address],
                  ["Dialect", provider.dialect],
                  ["Preset", provider.preset],
                  ["Origin", ORIGINS[provider.origin] + (provider.added_by && ` by ${provider.added_by}`)],
                ]}
              />
            </Card>
          </Section>
        )}
      </div>
    </>
  );
}
