import clsx from "clsx";
import { type ReactNode, useId } from "react";
import style from "./Table.module.css";

export interface Column<Row> {
  name: string;
  cell: (row: Row) => ReactNode;
  /** `main` takes the spare room, and a link in it covers the row. */
  kind?: "main" | "number";
  /** Left out where the panel is narrow. */
  minor?: boolean;
}

interface TableProps<Row> {
  label: string;
  rows: readonly Row[];
  rowKey: (row: Row) => string;
  columns: Column<Row>[];
}

export function Table<Row>({ label, rows, rowKey, columns }: TableProps<Row>) {
  const id = useId();
  const classes = columns.map(({ kind, minor }) => clsx(kind && style[kind], minor && style.minor));
  return (
    // biome-ignore lint/a11y/useSemanticElements: a box that scrolls needs a name, and is no fieldset
    <div className={style.table} role="group" aria-labelledby={id} tabIndex={0}>
      <table>
        <caption id={id} className="unseen">
          {label}
        </caption>
        <thead>
          <tr>
            {columns.map(({ name }, place) => (
              <th key={name} scope="col" className={classes[place]}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={rowKey(row)}>
              {columns.map(({ name, cell }, place) => (
                <td key={name} className={classes[place]}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
