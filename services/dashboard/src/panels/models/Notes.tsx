import { TriangleAlert } from "lucide-react";
import { Ticks } from "../../ui/Marks";
import style from "./Models.module.css";

/** Warnings from the server. Those that are empty are left out. */
export function Notes({ notes }: { notes: (string | false | undefined)[] }) {
  return [...new Set(notes)].map(
    (note) =>
      note && (
        <p key={note} className={style.note}>
          <TriangleAlert />
          <span>
            <Ticks text={note} />
          </span>
        </p>
      ),
  );
}
