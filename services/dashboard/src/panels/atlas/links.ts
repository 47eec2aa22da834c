export const profileUrl = (id: string) => `/atlas/profiles/${id}`;
export const probeUrl = (id: string) => `/atlas/probes/${id}`;
export const findingUrl = (id: string) => `/atlas/findings/${id}`;
export const editionUrl = (id: string) => `/atlas/editions/${id}`;

export function traitsUrl(name: string): string {
  return `/atlas/model?${new URLSearchParams({ name })}`;
}

export function newProbeUrl(model = ""): string {
  return `/atlas/probes/new${model && `?${new URLSearchParams({ model })}`}`;
}
