// Makes the palette's form from a tool's JSON Schema. What no control fits is typed as JSON.
import type { Problems } from "../../palette/draft";
import { type Argument, type Fields, isFields } from "../../palette/manifest";
import { visible } from "../../ui/format";

export interface Part extends Argument {
  json?: boolean;
  fields?: Part[];
}

const MAX_DEPTH = 4;
const MAX_FIELDS = 500;
const PLAIN = ["string", "integer", "number", "boolean"] as const;

/** Follows references within the schema, and takes "this or null" for "this". */
function settled(node: unknown, root: Fields, hops = 0): Fields {
  if (!isFields(node) || hops > 10) return {};
  const { $ref, anyOf, oneOf, allOf, ...own } = node;
  if (typeof $ref === "string") {
    const steps = $ref.startsWith("#") ? $ref.split("/").slice(1) : ["\0"];
    const target = steps.reduce<unknown>((at, step) => (isFields(at) ? at[step] : undefined), root);
    return { ...settled(target, root, hops + 1), ...own };
  }
  const all = [anyOf, oneOf, allOf].find(Array.isArray) ?? [];
  const choices = all.filter((choice) => !(isFields(choice) && choice.type === "null"));
  if (choices.length === 1) return { ...settled(choices[0], root, hops + 1), ...own };
  const types = [own.type].flat().filter((type) => type !== "null");
  return { ...own, type: types.length === 1 && !choices.length ? types[0] : undefined };
}

export function partsOf(root: Fields): Part[] {
  let room = MAX_FIELDS;
  function fieldsOf({ properties, required }: Fields, depth: number): Part[] {
    return Object.entries(isFields(properties) ? properties : {}).map(([name, node]) => {
      const schema = settled(node, root);
      const usual = "default" in schema ? `Default: ${JSON.stringify(schema.default)}` : "";
      const shape = shapeOf(schema, depth);
      const notes = [schema.description, shape.json && "As JSON.", usual].filter(
        (note) => note && typeof note === "string",
      );
      const needed = Array.isArray(required) && required.includes(name);
      return { name, description: visible(notes.join(" ")), required: needed, nullable: !needed, ...shape };
    });
  }
  function shapeOf(schema: Fields, depth: number): Partial<Part> & Pick<Part, "type"> {
    const json = { type: "string", lines: true, json: true } as const;
    if (depth > MAX_DEPTH || room-- < 0) return json;
    const values = schema.enum;
    if (Array.isArray(values) && values.every((value) => typeof value === "string")) return { type: "enum", values };
    const type = PLAIN.find((each) => each === schema.type);
    if (type) return { type, lines: type === "string" && !depth && !schema.format };
    if (schema.type === "array") {
      const item = shapeOf(settled(schema.items, root), depth + 1);
      return item.json || item.repeated ? json : { ...item, repeated: true };
    }
    const fields = schema.type === "object" ? fieldsOf(schema, depth + 1) : [];
    return fields.length ? { type: "object", fields } : json;
  }
  return fieldsOf(settled(root, root), 0);
}

/** Reads the fields that were typed as JSON, and adds what is wrong to `problems`. */
export function withJson(parts: Part[], values: Fields, problems: Problems, within = ""): Fields {
  function read(part: Part, value: unknown, place: string): unknown {
    if (Array.isArray(value)) return value.map((item, index) => read(part, item, `${place}[${index}]`));
    if (isFields(value)) return withJson(part.fields ?? [], value, problems, `${place}.`);
    try {
      return part.json ? JSON.parse(String(value)) : value;
    } catch {
      problems[place] = "This is not valid JSON.";
      return undefined;
    }
  }
  const given = parts.filter(({ name }) => Object.hasOwn(values, name));
  return Object.fromEntries(given.map((part) => [part.name, read(part, values[part.name], within + part.name)]));
}
