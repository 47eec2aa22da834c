// A button that opens a list to search and choose from.
import { Command } from "cmdk";
import { Check } from "lucide-react";
import { type ReactElement, type ReactNode, useState } from "react";
import { Popover } from "../../ui/Menu";
import { Loading, Problem } from "../../ui/States";
import style from "./Composer.module.css";

const SHOWN = 50;

export interface Option {
  id: string;
  name: string;
  hint: string;
  chosen: boolean;
  choose: () => void;
}

export interface Options {
  options?: Option[];
  error: Error | null;
  /** Stands under the list. */
  note?: ReactNode;
}

interface Props {
  label: string;
  button: ReactElement;
  /** A hook, used only while the list is open. */
  useOptions: (search: string) => Options;
}

export function Picker({ button, ...rest }: Props) {
  const [open, setOpen] = useState(false);
  return (
    <Popover label={rest.label} button={button} open={open} onOpenChange={setOpen}>
      <List {...rest} close={() => setOpen(false)} />
    </Popover>
  );
}

function List({ label, useOptions, close }: Omit<Props, "button"> & { close: () => void }) {
  const [search, setSearch] = useState("");
  const { options, error, note } = useOptions(search);
  return (
    <Command label={`Search ${label.toLowerCase()}`} shouldFilter={false} className={style.picker}>
      <Command.Input value={search} onValueChange={setSearch} placeholder={`Search ${label.toLowerCase()}`} />
      <Command.List label={label}>
        {options?.slice(0, SHOWN).map(({ id, name, hint, chosen, choose }) => (
          <Command.Item
            key={id}
            value={id}
            className={style.option}
            onSelect={() => {
              choose();
              close();
            }}
          >
            <span className="grow">
              {name}
              <small className="clip">{hint}</small>
            </span>
            {chosen && <Check role="img" aria-label="Chosen" aria-hidden={false} />}
          </Command.Item>
        ))}
      </Command.List>
      {!options && !error && <Loading />}
      {options && options.length > SHOWN && <p className={style.hint}>There are more. Search to find them.</p>}
      {options?.length === 0 && search && <p className={style.hint}>Nothing matches.</p>}
      {note && <p className={style.hint}>{note}</p>}
      <Problem error={error} />
    </Command>
  );
}

export function matches(text: string, search: string): boolean {
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.toLowerCase().includes(word));
}
