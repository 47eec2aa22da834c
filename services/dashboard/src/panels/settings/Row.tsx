import type { ReactNode } from "react";
import style from "./Settings.module.css";

export function Rows({ children }: { children: ReactNode }) {
  return <div className={style.rows}>{children}</div>;
}

interface Props {
  title: ReactNode;
  about?: ReactNode;
  /** Its control goes under it. */
  wide?: boolean;
  children: ReactNode;
}

/** What a setting is, and its control or value. */
export function Row({ title, about, wide, children }: Props) {
  return (
    <div className={style.row}>
      <div className={style.about}>
        <div className={style.title}>{title}</div>
        <div className="muted">{about}</div>
      </div>
      <div className={wide ? style.wide : style.control}>{children}</div>
    </div>
  );
}
