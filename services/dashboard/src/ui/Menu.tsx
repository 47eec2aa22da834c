// Things that float beside the button that opens them.
import * as Dropdown from "@radix-ui/react-dropdown-menu";
import * as Floating from "@radix-ui/react-popover";
import clsx from "clsx";
import { Check, type LucideIcon } from "lucide-react";
import type { ReactElement, ReactNode } from "react";
import style from "./Menu.module.css";

interface Props {
  button: ReactElement;
  align?: "start" | "end";
  children: ReactNode;
}

// Neither is moved to the end of the page, so that each stays inside its landmark or dialog.
export function Menu({ button, align = "start", children }: Props) {
  return (
    <Dropdown.Root modal={false}>
      <Dropdown.Trigger asChild>{button}</Dropdown.Trigger>
      <Dropdown.Content className={style.floating} align={align} sideOffset={4} collisionPadding={8}>
        {children}
      </Dropdown.Content>
    </Dropdown.Root>
  );
}

type PopoverProps = Props & { label: string } & Pick<Floating.PopoverProps, "open" | "onOpenChange">;

export function Popover({ button, align = "start", label, children, ...state }: PopoverProps) {
  return (
    <Floating.Root {...state}>
      <Floating.Trigger asChild>{button}</Floating.Trigger>
      <Floating.Content
        className={clsx(style.floating, style.roomy)}
        aria-label={label}
        align={align}
        sideOffset={4}
        collisionPadding={8}
      >
        {children}
      </Floating.Content>
    </Floating.Root>
  );
}

interface ItemProps {
  icon?: LucideIcon;
  hint?: ReactNode;
  /** Makes it one of several choices. */
  checked?: boolean;
  disabled?: boolean;
  onSelect: () => void;
  children: ReactNode;
}

export function MenuItem({ icon: Icon, hint, checked, children, ...rest }: ItemProps) {
  const choice = checked === undefined ? {} : { role: "menuitemradio", "aria-checked": checked };
  return (
    <Dropdown.Item className={style.item} {...choice} {...rest}>
      {Icon && <Icon />}
      <span className="grow">
        {children}
        {hint && <small>{hint}</small>}
      </span>
      {checked && <Check />}
    </Dropdown.Item>
  );
}

export function MenuLine() {
  return <Dropdown.Separator className={style.line} />;
}
