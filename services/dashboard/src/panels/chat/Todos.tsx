import { Circle, CircleCheck, CircleDot } from "lucide-react";
import type { Of } from "../../api/client";
import { words } from "../../ui/format";
import style from "./Row.module.css";

export function Todos({ todos }: { todos: Of<"Todo">[] }) {
  return (
    <ul className={style.todos}>
      {todos.map(({ text, status }, place) => (
        <li key={place} data-status={status}>
          {status === "done" ? <CircleCheck /> : status === "pending" ? <Circle /> : <CircleDot />}
          <span className="unseen">{words(status)}:</span>
          {text}
        </li>
      ))}
    </ul>
  );
}
