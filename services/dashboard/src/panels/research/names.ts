import { words } from "../../ui/format";

const NAMES = new Map([
  ["openalex", "OpenAlex"],
  ["semanticscholar", "Semantic Scholar"],
  ["arxiv", "arXiv"],
]);

export function indexName(index: string): string {
  return NAMES.get(index) ?? words(index);
}
