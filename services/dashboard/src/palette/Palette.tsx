import { ArrowLeft, X } from "lucide-react";
import { useState } from "react";
import { Guarded } from "../shell/Guarded";
import { Button } from "../ui/Button";
import { Modal } from "../ui/Dialog";
import { Badge } from "../ui/Marks";
import { Loading } from "../ui/States";
import { ActionForm } from "./ActionForm";
import { Commands } from "./Commands";
import type { Action } from "./manifest";
import { useOpened } from "./opened";
import style from "./Palette.module.css";
import { useHere } from "./referents";

export default function Palette({ onClose }: { onClose: () => void }) {
  const [search, setSearch] = useState("");
  const { action } = useOpened();
  const setAction = (action?: Action) => useOpened.setState({ action }, true);
  const here = useHere();
  return (
    <Modal
      className={style.palette}
      aria-label="Command palette"
      onClose={onClose}
      onClick={({ target }) => (target as Element).closest("a[href^='/']") && onClose()}
      // A stray click beside a form must not lose what was typed.
      {...(action && { onMouseDown: undefined })}
    >
      {action ? (
        <>
          <div className={style.header}>
            <Button icon={ArrowLeft} label="All commands" onClick={() => setAction(undefined)} />
            <h2 className="clip grow">{action.title}</h2>
            {action.effect === "destroys" && <Badge tone="bad">Cannot be taken back</Badge>}
            <Button icon={X} label="Close the palette" onClick={onClose} />
          </div>
          <Guarded>{here.loading ? <Loading /> : <ActionForm action={action} here={here} onClose={onClose} />}</Guarded>
        </>
      ) : (
        <Commands search={search} onSearch={setSearch} onAction={setAction} onClose={onClose} />
      )}
    </Modal>
  );
}
