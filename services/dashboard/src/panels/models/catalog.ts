// What the views of the catalog share.
import type { Of } from "../../api/client";
import { useRead } from "../../api/queries";

export type Catalog = Of<"ListModelsResponse">;
export type Model = Of<"Model">;

/** It asks no provider, so it can be fetched at each piece of news. */
export function useCatalog() {
  return useRead("ListModels", { cached: true });
}

export const ORIGINS: Record<Of<"ProviderInfo">["origin"], string> = {
  "": "",
  settings: "From config.toml",
  found: "Found on the server",
  added: "Added",
  managed: "Run by Terret",
};

export function circuitOf({ circuits }: Catalog, { name, provider }: Model) {
  return circuits.find((circuit) => circuit.provider === provider && (!circuit.model || circuit.model === name));
}

/** Why a provider is unlikely to answer, other than a circuit. */
export function problemOf(catalog: Catalog, name: string): string {
  const listing = catalog.problems.find(({ provider }) => provider === name);
  const first = catalog.models.find(({ provider }) => provider === name);
  return listing?.problem ?? (first && !circuitOf(catalog, first) ? first.problem : "");
}

export function failingProviders(catalog: Catalog): string[] {
  return catalog.providers
    .map(({ name }) => name)
    .filter((name) => problemOf(catalog, name) || catalog.circuits.some(({ provider }) => provider === name));
}

const CENTS = new Intl.NumberFormat(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const FINE = new Intl.NumberFormat(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 4 });

/** For a million tokens, with as many digits as it needs. */
export function price(usd: number | undefined): string {
  if (usd === undefined) return "unknown";
  if (!usd) return "free";
  return `$${(usd < 1 ? FINE : CENTS).format(usd)}`;
}
