// Each provider and its health.
import { PlugZap, RefreshCw, Trash2 } from "lucide-react";
import { Link } from "wouter";
import { call, type Of } from "../../api/client";
import { useMay } from "../../api/queries";
import { Action } from "../../ui/Button";
import { plural } from "../../ui/format";
import { Badge, Status, Ticks } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { type Catalog, ORIGINS, problemOf, useCatalog } from "./catalog";
import { modelUrl } from "./links";
import style from "./Models.module.css";
import { Notes } from "./Notes";

export function Providers() {
  const ask = (
    <Action icon={RefreshCw} run={() => call("ListModels", {})}>
      Ask them again
    </Action>
  );
  return (
    <Section title="Providers and their health" note="The router avoids what keeps failing, for a while." actions={ask}>
      <Loaded query={useCatalog()}>
        {(catalog) => (
          <>
            <Notes
              notes={[
                ...catalog.warnings,
                catalog.local_only && "Cloud providers are left out, since this server keeps everything local.",
              ]}
            />
            {catalog.providers.length ? (
              <ul className={style.providers} aria-label="Providers">
                {catalog.providers.map((provider) => (
                  <Provider key={provider.name} provider={provider} catalog={catalog} />
                ))}
              </ul>
            ) : (
              <Empty icon={PlugZap} title="No providers yet">
                An admin can add one with its key or address.
              </Empty>
            )}
          </>
        )}
      </Loaded>
    </Section>
  );
}

function Provider({ provider, catalog }: { provider: Of<"ProviderInfo">; catalog: Catalog }) {
  const { name } = provider;
  const admin = useMay("admin");
  const models = catalog.models.filter((model) => model.provider === name);
  const circuits = catalog.circuits.filter((circuit) => circuit.provider === name);
  const problem = problemOf(catalog, name);
  const failing = problem || circuits.some(({ model }) => !model);
  const health = failing ? "Failing" : circuits.length ? `${plural(circuits.length, "model")} failing` : "";
  return (
    <li>
      <div className="row wrap">
        <div className={style.provider}>
          <div className="row wrap">
            <strong>{name}</strong>
            <Badge>{provider.local ? "Local" : "Cloud"}</Badge>
            <Link href={`/models?${new URLSearchParams({ provider: name })}`}>{plural(models.length, "model")}</Link>
          </div>
          <p className={style.small}>
            {provider.address} · {provider.dialect} · {ORIGINS[provider.origin]}
            {provider.added_by && ` by ${provider.added_by}`}
          </p>
        </div>
        {admin && provider.origin === "added" && (
          <Action
            icon={Trash2}
            label={`Remove ${name}`}
            run={() => call("RemoveProvider", { name })}
            ask={{
              title: `Remove ${name}?`,
              detail: `Its key is deleted, and no user can call its ${plural(models.length, "model")} any more.`,
              verb: "Remove",
            }}
          />
        )}
        <Status tone={failing ? "bad" : health ? "warn" : "good"}>{health || "No known problem"}</Status>
      </div>
      <Notes notes={[problem]} />
      {circuits.map((circuit) => (
        <Avoided key={circuit.model} circuit={circuit} />
      ))}
    </li>
  );
}

export function Avoided({ circuit }: { circuit: Of<"OpenCircuit"> }) {
  const until = new Date(circuit.until ?? 0);
  return (
    <p className={style.avoided}>
      <strong>
        {circuit.model ? <Link href={modelUrl(circuit.model)}>{circuit.model}</Link> : circuit.provider}{" "}
        {until > new Date() ? `is avoided until ${until.toLocaleTimeString()}` : "is being tried again"}, after{" "}
        {plural(circuit.failures, "failure")}.
      </strong>{" "}
      <Ticks text={circuit.cause} />
    </p>
  );
}
