import { useMutation } from "@tanstack/react-query";
import clsx from "clsx";
import { Check, Copy, type LucideIcon } from "lucide-react";
import type { ComponentProps, ReactNode } from "react";
import { Link } from "wouter";
import { refresh } from "../api/queries";
import style from "./Button.module.css";
import { confirm, type Question } from "./Dialog";
import { Problem, Spinner } from "./States";

interface Look {
  look?: "plain" | "primary" | "quiet" | "danger";
  icon?: LucideIcon;
  /** For a button that shows only its icon. */
  label?: string;
  children?: ReactNode;
}

type Props = Look & ComponentProps<"button"> & { busy?: boolean };

export function Button({ look, icon: Icon, label, busy, children, className, onClick, ...rest }: Props) {
  return (
    <button
      type="button"
      className={classes(look, children, className)}
      aria-label={label}
      title={label}
      // A button that is disabled while it works would drop the keyboard's focus.
      aria-disabled={busy || undefined}
      onClick={busy ? (event) => event.preventDefault() : onClick}
      {...rest}
    >
      {busy ? <Spinner /> : Icon && <Icon />}
      {children}
    </button>
  );
}

export function LinkButton({ look, icon: Icon, label, children, href }: Look & { href: string }) {
  return (
    <Link href={href} className={classes(look, children)} aria-label={label} title={label}>
      {Icon && <Icon />}
      {children}
    </Link>
  );
}

function classes(look: Look["look"], children: ReactNode, more?: string) {
  return clsx(style.button, style[look ?? (children ? "plain" : "quiet")], !children && style.square, more);
}

/** Does something that can fail, and shows the failure beside itself. With `ask`, it asks first. */
export function Action({ run, ask, ...rest }: Props & { run: () => Promise<unknown>; ask?: Question }) {
  const action = useMutation({ mutationFn: run, onSuccess: () => void refresh() });
  return (
    <>
      <Button
        {...rest}
        busy={action.isPending}
        onClick={async () => (!ask || (await confirm(ask))) && action.mutate()}
      />
      <Problem error={action.error} />
    </>
  );
}

export function CopyButton({ text, label = "Copy" }: { text: string; label?: string }) {
  const copy = useMutation({ mutationFn: () => navigator.clipboard.writeText(text) });
  return (
    <>
      <Button
        icon={copy.isSuccess ? Check : Copy}
        label={copy.isSuccess ? "Copied" : label}
        onClick={() => copy.mutate()}
        onBlur={copy.reset}
      />
      <Problem error={copy.error && "The browser does not allow copying here."} />
    </>
  );
}
