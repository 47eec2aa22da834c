// Any answer of the API, readably.
import { ChevronRight, Download } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { Button } from "../ui/Button";
import { Code } from "../ui/Code";
import { Dialog } from "../ui/Dialog";
import { Diff } from "../ui/Diff";
import { download, fromBase64 } from "../ui/download";
import { money, visible } from "../ui/format";
import { Time } from "../ui/Marks";
import { Facts } from "../ui/Page";
import { type Column, Table } from "../ui/Table";
import { type Fields, isFields, label } from "./manifest";
import style from "./Result.module.css";
import { isId, pageOf } from "./referents";

// The fields that say what a row is, and those that say most about it, the best first.
const NAMING = ["title", "name", "summary", "prompt", "text", "command", "path", "detail", "model", "key", "type"];
const TELLING = [/^(status|state|verdict|kind|type|action|outcome|seq)$/, /_usd$/, /(_at|^time)$/];
const MAX_COLUMNS = 4;
const ROWS_AT_ONCE = 200;

const isEmpty = (value: unknown) => value === "" || (typeof value === "object" && !Object.keys(value ?? {}).length);
const isTable = (value: unknown): value is Fields[] => Array.isArray(value) && isFields(value[0]);
// Amounts are shown with their sign.
const heading = (name: string) => label(name.replace(/_usd$/, ""));

export function Details({ fields }: { fields: Fields }) {
  const given = Object.entries(fields).filter(([, value]) => !isEmpty(value));
  const large = ([, value]: [string, unknown]) => isTable(value) || isFields(value) || `${value}`.includes("\n");
  const small = given.filter((field) => !large(field));
  const title = (name: string) => heading(name) + (name.endsWith("_id") && name.slice(0, -3) in fields ? " ID" : "");
  const show = (name: string, value: unknown) => <Value key={name} name={name} value={value} of={fields} />;
  return (
    <>
      {small.length > 0 && <Facts facts={small.map(([name, value]) => [title(name), show(name, value)])} />}
      {given.filter(large).map(([name, value]) => (
        <div key={name} className={style.part}>
          <strong>{heading(name)}</strong>
          {show(name, value)}
        </div>
      ))}
    </>
  );
}

function Value({ name, value, of }: { name: string; value: unknown; of: Fields }) {
  if (isTable(value)) return <Rows name={name} rows={value} />;
  if (Array.isArray(value)) {
    return (
      <ul>
        {value.map((item, place) => (
          <li key={`${place} ${item}`}>
            <Value name={name} value={item} of={of} />
          </li>
        ))}
      </ul>
    );
  }
  if (isFields(value)) {
    return (
      <div className={style.nested}>
        <Details fields={value} />
      </div>
    );
  }
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value === "number") {
    return name.endsWith("usd") ? money(value) : value.toLocaleString(undefined, { maximumFractionDigits: 4 });
  }
  const text = `${value ?? ""}`;
  const url = name === "model" && text.includes("/") ? `/models/model?name=${encodeURIComponent(text)}` : undefined;
  const href = url ?? pageOf(text)?.url;
  if (href) return <Link href={href}>{url ? text : <code>{text}</code>}</Link>;
  if (isId(text)) return <code>{text}</code>;
  if (/(_at|^time)$/.test(name) && Date.parse(text)) return <Time at={text} />;
  if (name === "diff") return <Diff diff={text} />;
  if (name === "data") return <Save name={`${of.path ?? of.name ?? "data"}`} data={text} />;
  return text.includes("\n") ? <Code text={text} wrap short /> : visible(text);
}

export function Save({ name, data }: { name: string; data: string }) {
  return (
    <Button icon={Download} onClick={() => download(name.replace(/.*\//, ""), [fromBase64(data)])}>
      Download
    </Button>
  );
}

/** A few words that say what a record is, even where they stand a level down. */
export function gist(row: Fields): string {
  const places = [row, ...Object.values(row).filter(isFields)];
  const named = NAMING.flatMap((name) => places.map((place) => place[name]));
  return `${[...named, ...Object.values(row)].find((value) => value && typeof value === "string") ?? ""}`.slice(0, 300);
}

export function Rows({ name, rows }: { name: string; rows: Fields[] }) {
  const [opened, open] = useState<Fields>();
  const [shown, setShown] = useState(ROWS_AT_ONCE);
  const entries = rows.slice(0, shown).map((row, place) => ({ row, place, text: gist(row) || `${place + 1}` }));
  type Entry = (typeof entries)[number];
  const fits = (field: string) =>
    entries.some(({ row, text }) => row[field] && row[field] !== text) &&
    entries.every(
      ({ row: { [field]: cell = "" } }) => typeof cell !== "object" && `${cell}`.length < 40 && !isId(cell),
    );
  const fields = [...new Set(entries.flatMap(({ row }) => Object.keys(row)))].filter(
    (field) => !/(_id|digest|^data)$/.test(field) && fits(field),
  );
  const telling = TELLING.flatMap((pattern) => fields.find((field) => pattern.test(field)) ?? []);
  const chosen = [...new Set([...telling, ...fields])].slice(0, MAX_COLUMNS);
  const columns: Column<Entry>[] = [
    {
      name: heading(name),
      kind: "main",
      cell: ({ row, text }) => {
        const href = pageOf(Object.values(row)[0])?.url;
        return href ? <Link href={href}>{visible(text)}</Link> : visible(text);
      },
    },
    ...fields
      .filter((field) => chosen.includes(field) && field !== name)
      .map(
        (field): Column<Entry> => ({
          name: heading(field),
          kind: rows.some((row) => typeof row[field] === "number") ? "number" : undefined,
          minor: field !== chosen[0],
          cell: ({ row }) => <Value name={field} value={row[field]} of={row} />,
        }),
      ),
    {
      name: "Details",
      cell: ({ row, text }) => <Button icon={ChevronRight} label={`Details of ${text}`} onClick={() => open(row)} />,
    },
  ];
  return (
    <div className={style.rows}>
      <Table label={heading(name)} rows={entries} rowKey={({ place }) => `${place}`} columns={columns} />
      {rows.length > shown && (
        <Button look="quiet" onClick={() => setShown(shown + ROWS_AT_ONCE)}>
          Show more of these {rows.length.toLocaleString()}
        </Button>
      )}
      {opened && (
        <Dialog wide title={gist(opened).slice(0, 80) || heading(name)} onClose={() => open(undefined)}>
          <Details fields={opened} />
        </Dialog>
      )}
    </div>
  );
}
