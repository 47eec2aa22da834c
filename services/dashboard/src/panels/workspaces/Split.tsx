import { ArrowLeft } from "lucide-react";
import { type ReactNode, useEffect, useRef } from "react";
import { LinkButton } from "../../ui/Button";
import style from "./View.module.css";

/** A list beside what is chosen in it. Where there is room for only one, `open` says which. */
export function Split({ open, list, children }: { open: boolean; list: ReactNode; children: ReactNode }) {
  const split = useRef<HTMLDivElement>(null);
  const was = useRef(open);
  // The focus must not be left in the half that has just been hidden.
  useEffect(() => {
    const [first, second] = split.current?.children ?? [];
    const [hidden, shown] = open ? [first, second] : [second, first];
    if (was.current !== open && hidden?.clientWidth === 0) {
      shown?.querySelector<HTMLElement>(open ? "a" : "[role=tree], a")?.focus();
    }
    was.current = open;
  }, [open]);
  return (
    <div ref={split} className={style.split} data-open={open}>
      <div className={style.list}>{list}</div>
      <div className={style.detail}>{children}</div>
    </div>
  );
}

interface BarProps {
  back: readonly [href: string, label: string];
  title: ReactNode;
  children?: ReactNode;
}

/** The top of the chosen half. */
export function Bar({ back: [href, label], title, children }: BarProps) {
  return (
    <div className={style.bar}>
      <span className={style.back}>
        <LinkButton icon={ArrowLeft} label={label} href={href} />
      </span>
      <div className={style.subject}>{title}</div>
      <div className={style.tools}>{children}</div>
    </div>
  );
}
