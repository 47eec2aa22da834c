// Writes src/generated/ from contracts/: the API's types, routes and actions, and the design tokens as CSS.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import openapiTS, { astToString } from "openapi-typescript";

const contract = async (name) => JSON.parse(await readFile(`../../contracts/${name}.json`, "utf8"));
const write = (name, text) => writeFile(`src/generated/${name}`, text);

const openapi = await contract("openapi");
const routes = Object.entries(openapi.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, { operationId }]) => [operationId, [method.toUpperCase(), path]]),
);
const { colors, values } = await contract("design-tokens");
const variables = [
  ...Object.entries(colors).map(([name, { light, dark }]) => `--${name}: light-dark(${light}, ${dark});`),
  ...Object.entries(values).map(([name, value]) => `--${name}: ${value};`),
];

await mkdir("src/generated", { recursive: true });
await write("schema.ts", astToString(await openapiTS(openapi)));
await write("routes.ts", `export const routes = ${JSON.stringify(Object.fromEntries(routes))} as const;\n`);
await write(
  "actions.ts",
  `import type { Action } from "../palette/manifest";\nexport const actions: Action[] = ${JSON.stringify(await contract("actions"))};\n`,
);
await write("tokens.css", `:root {\n${variables.join("\n")}\n}\n`);
