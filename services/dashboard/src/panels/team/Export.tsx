import { Download } from "lucide-react";
import type { Of } from "../../api/client";
import { Action } from "../../ui/Button";
import { download } from "../../ui/download";

type Format = "csv" | "jsonl";

interface Props {
  /** Of the file, without its ending. */
  name: string;
  read: (piece: { format: Format; cursor: string }) => Promise<Of<"ExportPiece">>;
}

export function Export({ name, read }: Props) {
  const save = async (format: Format) => {
    // Without the mark, Excel does not read UTF-8. A browser keeps large blobs on disk, unlike strings.
    const parts: BlobPart[] = format === "csv" ? ["\ufeff"] : [];
    let cursor = "";
    do {
      const piece = await read({ format, cursor });
      parts.push(new Blob([piece.text]));
      cursor = piece.next_cursor;
    } while (cursor);
    download(`${name}.${format}`, parts);
  };
  return (
    <span className="row wrap">
      <Action icon={Download} run={() => save("csv")}>
        CSV
      </Action>
      <Action icon={Download} run={() => save("jsonl")}>
        JSON Lines
      </Action>
    </span>
  );
}
