import { Command } from "cmdk";
import { Check } from "lucide-react";
import { useState } from "react";
import { Loading, Problem } from "../../ui/States";
import style from "./Composer.module.css";
import type { Props } from "./Picker";

const SHOWN = 50;

export default function PickerList({ label, useOptions, close }: Omit<Props, "button"> & { close: () => void }) {
  const [search, setSearch] = useState("");
  const { options, error, note } = useOptions(search);
  return (
    <Command label={`Search ${label.toLowerCase()}`} shouldFilter={false} className={style.picker}>
      <Command.Input autoFocus value={search} onValueChange={setSearch} placeholder={`Search ${label.toLowerCase()}`} />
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
