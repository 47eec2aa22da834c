// The control for each type of argument.
import { useMutation } from "@tanstack/react-query";
import clsx from "clsx";
import { Plus, X } from "lucide-react";
import { type ComponentProps, type ReactNode, useEffect, useId, useRef } from "react";
import { Button } from "../ui/Button";
import { Checkbox, Field, Input, Select, TextArea } from "../ui/Form";
import { bytes, words } from "../ui/format";
import { Ticks } from "../ui/Marks";
import { Problem } from "../ui/States";
import { asDrafts, asList, asText, type Draft, type Drafts, itemOf, type Problems } from "./draft";
import style from "./Form.module.css";
import { type Argument, label } from "./manifest";
import { Picker } from "./Picker";

// As base64, this fills the largest request.
const MAX_FILE_BYTES = 24 * 1024 * 1024;

interface ControlsProps {
  all: Argument[];
  drafts: Drafts;
  problems: Problems;
  within?: string;
  onChange: (drafts: Drafts) => void;
}

export function Controls({ all, drafts, problems, within = "", onChange }: ControlsProps) {
  // A chosen file also names the thing that holds it.
  const naming = all.find(({ name }) => (name === "name" || name === "path") && !drafts[name])?.name;
  return (
    <div className={style.fields}>
      {all.map((argument) => (
        <Control
          key={argument.name}
          argument={argument}
          name={label(argument.name)}
          draft={drafts[argument.name]}
          problems={problems}
          place={within + argument.name}
          onChange={(draft, file) =>
            onChange({ ...drafts, ...(file && naming ? { [naming]: file } : {}), [argument.name]: draft })
          }
        />
      ))}
    </div>
  );
}

interface Props {
  argument: Argument;
  name: string;
  draft: Draft;
  problems: Problems;
  place: string;
  onChange: (draft: Draft, fileName?: string) => void;
}

function Control(props: Props) {
  const { argument, name, draft, problems, place, onChange } = props;
  const id = useId();
  if (argument.repeated || argument.map || argument.type === "object") return <Group {...props} />;
  const hint = (argument.description || problems[place]) && <Hint {...props} />;
  if (argument.type === "boolean" && !argument.nullable) {
    return (
      <div className={style.tick}>
        <Checkbox
          aria-describedby={id}
          checked={draft === "true"}
          onChange={({ target }) => onChange(target.checked ? "true" : "")}
        >
          {name}
        </Checkbox>
        <small id={id}>{hint}</small>
      </div>
    );
  }
  const long = argument.type === "bytes" || (argument.type === "string" && !/\]\.(name|value)$/.test(place));
  return (
    <div className={clsx(long && style.long)}>
      <Field label={name} hint={hint}>
        <Plain argument={argument} text={asText(draft)} invalid={place in problems} change={onChange} />
      </Field>
    </div>
  );
}

function Hint({ argument, problems, place }: Props) {
  return (
    <span className={style.hint}>
      <Problem error={problems[place]} />
      <span>
        <Ticks text={argument.description} />
      </span>
    </span>
  );
}

interface PlainProps extends Pick<ComponentProps<"input">, "id" | "aria-label" | "aria-describedby"> {
  argument: Argument;
  text: string;
  invalid: boolean;
  change: Props["onChange"];
}

function Plain({ argument, text, invalid, change, ...named }: PlainProps) {
  const { type, refers_to, secret, lines, required, values } = argument;
  const marks = { ...named, required, "aria-invalid": invalid };
  const typed = {
    ...marks,
    value: text,
    onChange: (event: { target: { value: string } }) => change(event.target.value),
  };
  if (refers_to) return <Picker {...marks} referent={refers_to} value={text} onChange={change} />;
  if (type === "bytes") return <FileInput {...marks} data={text} change={change} />;
  if (type === "enum" || type === "boolean") {
    return (
      <Select {...typed}>
        <option value="">{required ? "Choose…" : "Not set"}</option>
        {(values ?? ["true", "false"]).map((value) => (
          <option key={value} value={value}>
            {values ? words(value) : value === "true" ? "Yes" : "No"}
          </option>
        ))}
      </Select>
    );
  }
  if (lines) return <TextArea {...typed} />;
  if (secret) return <Input {...typed} type="password" autoComplete="new-password" />;
  // A field of type "number" would give no text for a mistyped number, which would then be left out unnoticed.
  return <Input {...typed} type={type === "time" ? "datetime-local" : "text"} />;
}

function FileInput({ data, change, ...rest }: ComponentProps<"input"> & { data: string; change: Props["onChange"] }) {
  const read = useMutation({ mutationFn: asBase64, gcTime: 0 });
  // The form may have changed while the file was read.
  const latest = useRef(change);
  latest.current = change;
  return (
    <span className="row wrap">
      <input
        {...rest}
        type="file"
        className={style.file}
        onChange={({ target }) => {
          const file = target.files?.[0];
          change("");
          if (file) read.mutate(file, { onSuccess: (text) => latest.current(text, file.name) });
        }}
      />
      {data && <span className="muted">{bytes(Math.floor((data.replace(/=+$/, "").length * 3) / 4))}</span>}
      <Problem error={read.error} />
    </span>
  );
}

function asBase64(file: File): Promise<string> {
  return new Promise((done, fail) => {
    if (file.size > MAX_FILE_BYTES) throw new Error(`A file is at most ${MAX_FILE_BYTES >> 20} MiB.`);
    const reader = new FileReader();
    reader.onload = () => done(`${reader.result}`.split(",")[1] ?? "");
    reader.onerror = () => fail(reader.error);
    reader.readAsDataURL(file);
  });
}

/** A list, a map, or a nested message, which is a list of one at most. */
function Group(props: Props) {
  const { argument, name, draft, problems, place, onChange } = props;
  const many = argument.repeated || argument.map;
  const fixed = !many && argument.required;
  const items = many ? asList(draft) : draft || fixed ? [draft] : [];
  const item = itemOf(argument);
  const change = (next: Draft[]) => onChange(many ? next : next[0]);
  const group = useRef<HTMLFieldSetElement>(null);
  const focus = useRef("");
  useEffect(() => {
    if (focus.current) group.current?.querySelector<HTMLElement>(focus.current)?.focus();
    focus.current = "";
  });
  function add() {
    focus.current = ":scope > div:last-of-type :is(input, select, textarea, button)";
    change([...items, item.fields ? {} : ""]);
  }
  function remove(index: number) {
    focus.current = ":scope > button";
    change(items.toSpliced(index, 1));
  }
  function control(each: Draft, index: number, title: string): ReactNode {
    const at = many ? `${place}[${index}]` : place;
    const set = (next: Draft) => change(items.with(index, next));
    if (item.fields) {
      return (
        <fieldset className={style.nested} aria-label={title}>
          <Controls all={item.fields} drafts={asDrafts(each)} problems={problems} within={`${at}.`} onChange={set} />
        </fieldset>
      );
    }
    return (
      <span className={style.hint}>
        <Plain aria-label={title} argument={item} text={asText(each)} invalid={at in problems} change={set} />
        <Problem error={problems[at]} />
      </span>
    );
  }
  return (
    <fieldset ref={group} className={style.group}>
      <legend>{name}</legend>
      <small>
        <Hint {...props} />
      </small>
      {items.map((each, index) => {
        const title = many ? `${name} ${index + 1}` : name;
        return (
          // A file field keeps its own state, which must not pass to the next item.
          <div key={`${index} of ${items.length}`} className={style.item}>
            {control(each, index, title)}
            {!fixed && <Button icon={X} label={`Remove ${title}`} onClick={() => remove(index)} />}
          </div>
        );
      })}
      {(many || !items.length) && (
        <Button icon={Plus} aria-label={`Add to ${name}`} data-invalid={place in problems} onClick={add}>
          Add
        </Button>
      )}
    </fieldset>
  );
}
