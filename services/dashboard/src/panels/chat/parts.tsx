// Small things that several kinds of row have.
import clsx from "clsx";
import { ChevronRight } from "lucide-react";
import { type ComponentProps, type MouseEvent, useState } from "react";
import { useLocation } from "wouter";
import type { Of } from "../../api/client";
import { useRead } from "../../api/queries";
import { dock } from "../../shell/layout";
import { useNarrow } from "../../shell/useNarrow";
import { Dialog } from "../../ui/Dialog";
import { Problem } from "../../ui/States";
import style from "./Row.module.css";

/** A line that opens to more. */
export function FoldLine({ open, className, children, ...rest }: ComponentProps<"button"> & { open: boolean }) {
  return (
    <button type="button" className={clsx(style.line, className)} aria-expanded={open} {...rest}>
      {children}
      <ChevronRight className={style.chevron} />
    </button>
  );
}

/** Shows a URL of another panel: in the dock where there is room for one. */
export function useShowBeside(): (url: string) => void {
  const [, go] = useLocation();
  return useNarrow() ? go : dock;
}

export function BesideLink({ href, ...rest }: ComponentProps<"a"> & { href: string }) {
  const show = useShowBeside();
  function follow(event: MouseEvent) {
    if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    show(href);
  }
  return <a href={href} onClick={follow} {...rest} />;
}

export function Pictures({ images }: { images: Of<"ImageRef">[] }) {
  if (!images.length) return null;
  return (
    <div className="row wrap">
      {images.map((image, place) => (
        <Picture key={place} image={image} />
      ))}
    </div>
  );
}

function Picture({ image: { image_id, name, width, height } }: { image: Of<"ImageRef"> }) {
  const { data, error } = useRead("ReadImage", { image_id }, { fixed: true });
  const [large, setLarge] = useState(false);
  if (error) return <Problem error={`${name}: ${error.message}`} />;
  const picture = data && <img src={`data:${data.media_type};base64,${data.data}`} alt={name} />;
  return (
    <>
      <button
        type="button"
        className={style.picture}
        style={{ aspectRatio: `${width} / ${height}` }}
        aria-label={`Enlarge ${name}`}
        onClick={() => setLarge(true)}
      >
        {picture}
      </button>
      {large && (
        <Dialog title={name} wide onClose={() => setLarge(false)}>
          <div className={style.large}>{picture}</div>
        </Dialog>
      )}
    </>
  );
}
