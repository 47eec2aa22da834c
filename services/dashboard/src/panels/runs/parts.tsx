// Small blocks that several of a run's views show.
import { Download } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Of } from "../../api/client";
import { useRead } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { download, fromBase64 } from "../../ui/download";
import { count } from "../../ui/format";
import { Loaded } from "../../ui/States";
import style from "./Run.module.css";
import { lastName } from "./wording";

// Laying out more at once would hold the page up.
const FIRST_CHARACTERS = 100_000;

export function Part({ name, actions, children }: { name: string; actions?: ReactNode; children: ReactNode }) {
  return (
    <div className={style.part}>
      <div className="row wrap">
        <span className={style.label}>{name}</span>
        {actions}
      </div>
      {children}
    </div>
  );
}

/** Text exactly as it is, however long. */
export function Exact({ text, language, short }: { text: string; language?: string; short?: boolean }) {
  const [shown, setShown] = useState(FIRST_CHARACTERS);
  return (
    <>
      <Code text={text.slice(0, shown)} language={language} wrap short={short} />
      {text.length > shown && (
        <Button look="quiet" onClick={() => setShown(shown * 5)}>
          Show more ({count(text.length - shown)} characters left)
        </Button>
      )}
    </>
  );
}

export function Pictures({ images }: { images: Of<"ImageRef">[] }) {
  if (!images.length) return null;
  return (
    <ul className={style.pictures}>
      {images.map((image, place) => (
        <Picture key={place} image={image} />
      ))}
    </ul>
  );
}

function Picture({ image: { image_id, name, width, height } }: { image: Of<"ImageRef"> }) {
  const query = useRead("ReadImage", { image_id }, { fixed: true });
  return (
    <li>
      <Loaded query={query}>
        {({ media_type, data }) => (
          <>
            <img src={`data:${media_type};base64,${data}`} alt={`${name}, ${width} by ${height} pixels`} />
            <div className="row">
              <span className="clip grow">{name}</span>
              <Button
                icon={Download}
                label={`Download ${name}`}
                // It may be stored in another format than it came in.
                onClick={() =>
                  download(`${lastName(name).replace(/\.\w+$/, "")}.${lastName(media_type)}`, [fromBase64(data)])
                }
              />
            </div>
          </>
        )}
      </Loaded>
    </li>
  );
}
