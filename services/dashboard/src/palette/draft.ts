// What has been typed into a form, and the request that it makes.
import { type Argument, type Fields, isFields } from "./manifest";
import { type Here, isId } from "./referents";

/** Every plain value is text until it is sent. A map is a list of pairs. */
export type Draft = string | Draft[] | Drafts | undefined;
export interface Drafts {
  [name: string]: Draft;
}
/** By the field's place in the request, as in "models[0].id". */
export type Problems = Record<string, string>;

export const asText = (draft: Draft) => (typeof draft === "string" ? draft : "");
export const asList = (draft: Draft) => (Array.isArray(draft) ? draft : []);
export const asDrafts = (draft: Draft): Drafts => (typeof draft === "object" && !Array.isArray(draft) ? draft : {});

/** One item of a list or a map. */
export function itemOf(argument: Argument): Argument {
  const one = { ...argument, repeated: false, map: false, required: true };
  if (!argument.map) return one;
  const name: Argument = { name: "name", description: "", required: true, type: "string" };
  return { ...one, type: "object", fields: [name, { ...one, name: "value", description: "", required: false }] };
}

/** Of the ids that may be left out, only the most particular is filled in, since many exclude each other. */
export function fromPage(all: Argument[], { about, lastRun }: Here): Drafts {
  const single = all.filter((each) => !each.repeated);
  const known = new Map([["run", lastRun], ...about]);
  const drafts: Drafts = {};
  for (const { name, required, refers_to = "" } of single) if (required) drafts[name] = known.get(refers_to);
  for (const [referent, id] of about) {
    const optional = single.find((each) => !each.required && each.refers_to === referent);
    if (optional) return { ...drafts, [optional.name]: id };
  }
  return drafts;
}

/** An example's ids are made up, so those in `now` stay. */
export function fromExample(all: Argument[], example: Fields, now: Drafts = {}): Drafts {
  const given = all.filter(({ name }) => name in example);
  return Object.fromEntries(given.map((each) => [each.name, toDraft(each, example[each.name], now[each.name])]));
}

function toDraft(argument: Argument, value: unknown, now?: Draft): Draft {
  const items = argument.map ? Object.entries(value as Fields).map(([name, value]) => ({ name, value })) : value;
  if (Array.isArray(items)) return items.map((item, place) => toDraft(itemOf(argument), item, asList(now)[place]));
  if (isFields(value)) return fromExample(argument.fields ?? [], value, asDrafts(now));
  if (argument.type === "time") return `${value}`.slice(0, 16);
  return isId(value) ? now : `${value}`;
}

/** Adds what is wrong to `problems`. */
export function toRequest(all: Argument[], drafts: Drafts, problems: Problems, within = ""): Fields {
  const values = all.map((each) => [each.name, toValue(each, drafts[each.name], problems, within + each.name)]);
  return Object.fromEntries(values.filter(([, value]) => value !== undefined));
}

function toValue(argument: Argument, draft: Draft, problems: Problems, place: string): unknown {
  const { type, required, repeated, map } = argument;
  if (typeof draft === "string" && (argument.secret || argument.refers_to)) draft = draft.trim();
  if (type === "object" && required && !repeated) draft ??= {};
  if (draft === undefined || draft.length === 0) {
    if (type === "boolean" && required && !repeated) return false;
    if (required) problems[place] = repeated || map ? "Add at least one." : "This is required.";
    return undefined;
  }
  if (Array.isArray(draft)) {
    const items = draft.map((item, index) => toValue(itemOf(argument), item, problems, `${place}[${index}]`));
    return map ? toMap(items as Fields[], problems, place) : items;
  }
  if (typeof draft === "object") return toRequest(argument.fields ?? [], draft, problems, `${place}.`);
  if (type === "boolean") return draft === "true";
  if (type === "time") return new Date(draft).toISOString();
  if (type !== "integer" && type !== "number") return draft;
  const number = draft.trim() ? Number(draft) : Number.NaN;
  if (type === "integer" && !Number.isSafeInteger(number)) problems[place] = "Give a whole number.";
  else if (!Number.isFinite(number)) problems[place] = "Give a number, such as 0.5.";
  return number;
}

function toMap(pairs: Fields[], problems: Problems, place: string): Fields {
  const map = new Map<unknown, unknown>();
  for (const [index, { name, value }] of pairs.entries()) {
    if (name && map.has(name)) problems[`${place}[${index}].name`] = "This name is there already.";
    map.set(name, value ?? "");
  }
  return Object.fromEntries(map);
}
