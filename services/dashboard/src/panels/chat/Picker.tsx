// A button that opens a list to search and choose from.
import { lazy, type ReactElement, type ReactNode, Suspense, useState } from "react";
import { Popover } from "../../ui/Menu";
import { Loading } from "../../ui/States";

const List = lazy(() => import("./PickerList"));

export interface Option {
  id: string;
  name: string;
  hint: string;
  chosen: boolean;
  choose: () => void;
}

export interface Options {
  options?: Option[];
  error: Error | null;
  /** Stands under the list. */
  note?: ReactNode;
}

export interface Props {
  label: string;
  button: ReactElement;
  /** A hook, used only while the list is open. */
  useOptions: (search: string) => Options;
}

export function Picker({ button, ...rest }: Props) {
  const [open, setOpen] = useState(false);
  return (
    <Popover label={rest.label} button={button} open={open} onOpenChange={setOpen}>
      <Suspense fallback={<Loading />}>
        <List {...rest} close={() => setOpen(false)} />
      </Suspense>
    </Popover>
  );
}

export function matches(text: string, search: string): boolean {
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.toLowerCase().includes(word));
}
