// What measured traits do to models, each with a link to its evidence.

import { Link } from "wouter";
import type { Of } from "../../api/client";
import { Badge, Ticks } from "../../ui/Marks";
import style from "./Effects.module.css";

export function Effects({ effects, named = false }: { effects: Of<"ProfileEffect">[]; named?: boolean }) {
  if (!effects.length) return null;
  return (
    <ul className={style.effects} aria-label="Measured traits">
      {effects.map(({ model, acting, text, profile_id }, place) => (
        <li key={place}>
          <div className="row wrap">
            <Badge tone={acting ? "warn" : undefined}>{acting ? "Measured trait" : "In shadow"}</Badge>
            {named && <strong>{model}</strong>}
            <span className="grow" />
            {profile_id && <Link href={`/atlas/profiles/${profile_id}`}>Evidence</Link>}
          </div>
          <p className="muted">
            <Ticks text={text} />
          </p>
        </li>
      ))}
    </ul>
  );
}
