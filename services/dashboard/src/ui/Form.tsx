import clsx from "clsx";
import { Search } from "lucide-react";
import { type ComponentProps, cloneElement, type ReactElement, type ReactNode, useId } from "react";
import style from "./Form.module.css";

export function Input({ className, ...rest }: ComponentProps<"input">) {
  return <input className={clsx(style.control, className)} autoComplete="off" spellCheck={false} {...rest} />;
}

export function TextArea({ className, ...rest }: ComponentProps<"textarea">) {
  return <textarea className={clsx(style.control, style.area, className)} {...rest} />;
}

export function Select({ className, ...rest }: ComponentProps<"select">) {
  return <select className={clsx(style.control, style.select, className)} {...rest} />;
}

export function SearchBox({ label, ...rest }: ComponentProps<"input"> & { label: string }) {
  return (
    <span className={style.search}>
      <Search />
      <Input type="search" aria-label={label} placeholder={label} {...rest} />
    </span>
  );
}

interface FieldProps {
  label: string;
  hint?: ReactNode;
  children: ReactElement<ComponentProps<"input">>;
}

/** Labels one control. */
export function Field({ label, hint, children }: FieldProps) {
  const id = useId();
  return (
    <div className={style.field}>
      <label htmlFor={id}>{label}</label>
      {cloneElement(children, { id, "aria-describedby": hint ? `${id}-hint` : undefined })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Checkbox({ children, ...rest }: ComponentProps<"input">) {
  return (
    <label className={style.checkbox}>
      <input type="checkbox" {...rest} />
      <span>{children}</span>
    </label>
  );
}

interface ChoicesProps<T> {
  label: string;
  value: T;
  options: readonly (readonly [T, string])[];
  onChange: (value: T) => void;
}

/** A few options side by side, of which one is on. */
export function Choices<T extends string | number>({ label, value, options, onChange }: ChoicesProps<T>) {
  const name = useId();
  return (
    <div role="radiogroup" aria-label={label} className={style.choices}>
      {options.map(([option, text]) => (
        <label key={option}>
          <input type="radio" name={name} checked={option === value} onChange={() => onChange(option)} />
          {text}
        </label>
      ))}
    </div>
  );
}
