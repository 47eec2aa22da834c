// A field for an id, which offers the things by name. What is typed or pasted counts too, since no list has them all.
import * as Floating from "@radix-ui/react-popover";
import { ChevronsUpDown } from "lucide-react";
import { type ComponentProps, createContext, type KeyboardEvent, use, useId, useState } from "react";
import { Input } from "../ui/Form";
import { Problem } from "../ui/States";
import style from "./Form.module.css";
import { isId, LISTED, type Option, type Referent, type Scope, useOptions } from "./referents";

export const Within = createContext<Scope>({ workspace_id: "", session_id: "" });

interface Props extends Omit<ComponentProps<"input">, "onChange"> {
  referent: Referent;
  value: string;
  onChange: (value: string) => void;
}

export function Picker({ referent, value, onChange, ...rest }: Props) {
  const list = useId();
  const [open, setOpen] = useState(false);
  const [typed, setTyped] = useState<string>();
  const [active, setActive] = useState(0);
  const { data, error } = useOptions(referent, use(Within), open || !!value);
  const chosen = data?.find((option) => option.value === value);
  const sought = (typed ?? "").trim().toLowerCase();
  const fitting = (data ?? [])
    .filter((option) => `${option.name} ${option.value}`.toLowerCase().includes(sought))
    .toSorted((a, b) => Number(b === chosen) - Number(a === chosen));
  const listed = open && fitting.length > 0;

  function show(shown: boolean, text?: string) {
    setOpen(shown);
    setTyped(text);
    setActive(0);
  }
  function choose(option: Option) {
    onChange(option.value);
    show(false);
  }
  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    // Part of a name is never an id.
    if (event.key === "Tab" && typed && fitting[active] && isId(fitting[active].value)) return choose(fitting[active]);
    if (step && !open) show(true);
    else if (step) setActive((active + step + fitting.length) % (fitting.length || 1));
    else if (event.key !== "Enter" || !open) return;
    else if (fitting[active]) choose(fitting[active]);
    else if (data || error) return show(false);
    event.preventDefault();
  }
  return (
    <Floating.Root open={open} onOpenChange={(shown) => show(shown)}>
      <Floating.Anchor className={style.picker}>
        <Input
          role="combobox"
          aria-autocomplete="list"
          aria-expanded={listed}
          aria-controls={listed ? list : undefined}
          aria-activedescendant={listed ? `${list}-${active}` : undefined}
          title={value}
          value={typed ?? chosen?.name ?? value}
          onChange={({ target }) => {
            onChange(target.value);
            show(!!target.value, target.value);
          }}
          onFocus={({ target }) => target.select()}
          onClick={() => show(true, typed)}
          onBlur={() => show(false)}
          onKeyDown={onKeyDown}
          {...rest}
        />
        <ChevronsUpDown />
      </Floating.Anchor>
      <Floating.Content
        role="presentation"
        className={style.options}
        sideOffset={4}
        collisionPadding={8}
        onOpenAutoFocus={(event) => event.preventDefault()}
        onCloseAutoFocus={(event) => event.preventDefault()}
        onInteractOutside={(event) => event.preventDefault()}
        onMouseDown={(event) => event.preventDefault()}
      >
        {listed && (
          <div id={list} role="listbox" aria-label={`Each ${referent.replace("_", " ")}`}>
            {fitting.map((option, place) => (
              // biome-ignore lint/a11y: the keyboard's focus stays in the field, which points here
              <div
                key={option.value}
                id={`${list}-${place}`}
                role="option"
                aria-selected={place === active}
                ref={place === active ? reveal : undefined}
                onPointerMove={() => setActive(place)}
                onClick={() => choose(option)}
              >
                <span className="clip grow">{option.name}</span>
                <small className="clip">{option.note}</small>
              </div>
            ))}
          </div>
        )}
        <Problem error={error} />
        {!error && !listed && <p role="status">{!data ? "Loading…" : data.length ? "None fits." : "There is none."}</p>}
        {data?.length === LISTED && <p>Only {LISTED} are listed. For another, paste its id.</p>}
      </Floating.Content>
    </Floating.Root>
  );
}

function reveal(element: HTMLElement | null) {
  element?.scrollIntoView({ block: "nearest" });
}

/** The name of what an id stands for, or else the id. */
export function Named({ referent, value, scope }: { referent: Referent; value: string; scope: Scope }) {
  return useOptions(referent, scope, true).data?.find((option) => option.value === value)?.name ?? value;
}
