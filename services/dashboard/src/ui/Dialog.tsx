import clsx from "clsx";
import { X } from "lucide-react";
import { type ComponentProps, type MouseEvent, type ReactNode, useId, useLayoutEffect, useRef } from "react";
import { create } from "zustand";
import { Button } from "./Button";
import style from "./Dialog.module.css";
import { Problem } from "./States";

type ModalProps = Omit<ComponentProps<"dialog">, "onClose"> & { onClose: () => void };

/** Open for as long as it is rendered. The focus starts on the element with `data-autofocus`, and returns after. */
export function Modal({ onClose, className, ...rest }: ModalProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    element?.querySelector<HTMLElement>("[data-autofocus]")?.focus();
    return () => element?.close();
  }, []);
  return (
    <dialog
      ref={dialog}
      className={clsx(style.modal, className)}
      onClose={(event) => event.target === dialog.current && !dialog.current.open && onClose()}
      onMouseDown={(event) => isOnBackdrop(event) && onClose()}
      {...rest}
    />
  );
}

// A press on the dialog's own scrollbar has the same target.
function isOnBackdrop({ target, currentTarget, clientX, clientY }: MouseEvent) {
  const { left, right, top, bottom } = currentTarget.getBoundingClientRect();
  return target === currentTarget && (clientX < left || clientX > right || clientY < top || clientY > bottom);
}

interface DialogProps {
  title: string;
  wide?: boolean;
  onClose: () => void;
  children: ReactNode;
}

export function Dialog({ title, wide, onClose, children }: DialogProps) {
  const id = useId();
  return (
    <Modal onClose={onClose} aria-labelledby={id} className={clsx(wide && style.wide)}>
      <div className={style.dialog}>
        <div className="row">
          <h2 id={id} className="grow">
            {title}
          </h2>
          <Button icon={X} label="Close" onClick={onClose} />
        </div>
        {children}
      </div>
    </Modal>
  );
}

/** The row of buttons that ends a form or dialog. */
export function Buttons({ children }: { children: ReactNode }) {
  return <div className={style.buttons}>{children}</div>;
}

interface FormEndProps {
  /** The word on the button that submits. */
  verb: string;
  danger?: boolean;
  error: Error | null | undefined;
  busy: boolean;
  onClose: () => void;
}

/** Ends a dialog's form: its failure, Cancel, and the button that sends it. */
export function FormEnd({ verb, danger, error, busy, onClose }: FormEndProps) {
  return (
    <>
      <Problem error={error} />
      <Buttons>
        <Button onClick={onClose}>Cancel</Button>
        <Button type="submit" look={danger ? "danger" : "primary"} busy={busy}>
          {verb}
        </Button>
      </Buttons>
    </>
  );
}

export interface Question {
  title: string;
  /** What will be lost. */
  detail: ReactNode;
  /** The word on the button, such as "Delete". */
  verb: string;
}

const useAsking = create<{ asked?: Question & { answer: (yes: boolean) => void } }>(() => ({}));

export async function confirm(question: Question): Promise<boolean> {
  const yes = await new Promise<boolean>((answer) => useAsking.setState({ asked: { ...question, answer } }));
  useAsking.setState({ asked: undefined });
  return yes;
}

export function Confirmation() {
  const { asked } = useAsking();
  if (!asked) return null;
  return (
    <Dialog title={asked.title} onClose={() => asked.answer(false)}>
      <div className="muted">{asked.detail}</div>
      <Buttons>
        <Button data-autofocus onClick={() => asked.answer(false)}>
          Cancel
        </Button>
        <Button look="danger" onClick={() => asked.answer(true)}>
          {asked.verb}
        </Button>
      </Buttons>
    </Dialog>
  );
}
