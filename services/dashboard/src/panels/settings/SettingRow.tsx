import { useId } from "react";
import { Input, Select, TextArea } from "../../ui/Form";
import { words } from "../../ui/format";
import { Badge, Ticks } from "../../ui/Marks";
import { Problem } from "../../ui/States";
import { useCatalog } from "../models/catalog";
import { Row } from "./Row";
import style from "./Settings.module.css";
import { readable, type Setting, toField, unitOf } from "./values";

interface Props {
  setting: Setting;
  /** What has been typed, and not yet saved. */
  draft?: string;
  error?: string;
  /** Without it, the value is only shown. */
  onChange?: (text: string) => void;
}

export function SettingRow({ setting, draft, error, onChange }: Props) {
  const id = useId();
  const { kind, value, default_value } = setting;
  const lines = kind === "list" || kind === "amounts";
  const title = (
    <>
      {onChange ? <label htmlFor={id}>{setting.title}</label> : setting.title}
      {setting.awaits_restart && <Badge tone="warn">Waits for a restart</Badge>}
      {draft !== undefined && <Badge tone="accent">Not saved</Badge>}
    </>
  );
  const about = (
    <span id={`${id}-about`}>
      <Ticks text={setting.description} />
      {onChange && lines && (kind === "list" ? " One a line." : " One a line, in USD, as in “openai = 10”.")}
      <small className={style.key}>
        <code>{setting.key}</code> · Default: {readable(setting, default_value)}
        {draft !== undefined && !lines && ` · Saved: ${readable(setting, value)}`}
        {setting.editable && setting.needs_restart && " · Applies after a restart"}
      </small>
    </span>
  );
  if (!onChange)
    return (
      <Row title={title} about={about}>
        <span className={style.value}>{setting.withheld ? "Set. Only admins see it." : readable(setting, value)}</span>
      </Row>
    );
  const text = draft ?? toField(setting, value);
  const named = { id, "aria-describedby": `${id}-about ${id}-error`, "aria-invalid": error ? true : undefined };
  const field = {
    ...named,
    value: text,
    onChange: ({ target }: { target: { value: string } }) => onChange(target.value),
  };
  return (
    <Row title={title} about={about} wide={lines}>
      {kind === "flag" && (
        <input
          type="checkbox"
          className={style.switch}
          {...named}
          checked={text === "true"}
          onChange={({ target }) => onChange(`${target.checked}`)}
        />
      )}
      {kind === "choice" && (
        <Select {...field}>
          {setting.choices.map((choice) => (
            <option key={choice} value={choice}>
              {words(choice)}
            </option>
          ))}
        </Select>
      )}
      {kind === "number" && (
        <span className={style.number}>
          <Input inputMode="decimal" placeholder={default_value || "No limit"} {...field} />
          <span className="muted">{unitOf(setting)}</span>
        </span>
      )}
      {kind === "text" && <Input className={style.text} list={`${id}-list`} placeholder={default_value} {...field} />}
      {setting.key === "routing.model" && <ModelNames id={`${id}-list`} />}
      {lines && <TextArea spellCheck={false} {...field} />}
      <span id={`${id}-error`} hidden={!error}>
        <Problem error={error} />
      </span>
    </Row>
  );
}

function ModelNames({ id }: { id: string }) {
  const { data } = useCatalog();
  return (
    <datalist id={id}>
      <option value="auto" />
      {data?.models.map(({ name }) => (
        <option key={name} value={name} />
      ))}
    </datalist>
  );
}
