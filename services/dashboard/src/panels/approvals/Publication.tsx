// What a publication would send, set out from the very text that the approvals are bound to.
import { BookOpen } from "lucide-react";
import type { Of } from "../../api/client";
import { LinkButton } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { editionUrl } from "../atlas/links";
import style from "./Card.module.css";
import { sentence } from "./wording";

// What people wrote is indented, so none of it can pass for a heading.
const INDENTED = /((?<=\n) {4}[^\n]*\n(?:[^\S\n]*\n| {4}[^\n]*\n)*)/;

export function Publication({ proposal: { subject_id, text } }: { proposal: Of<"Proposal"> }) {
  return (
    <>
      <div>
        <LinkButton icon={BookOpen} href={editionUrl(subject_id.split("/")[0] ?? "")}>
          Read the edition and its gate result
        </LinkButton>
      </div>
      <div className={style.labelled}>
        {text
          .split(INDENTED)
          .map((piece, place) =>
            place % 2 ? (
              <Code key={place} text={piece.replace(/^ {4}/gm, "").trimEnd()} wrap />
            ) : (
              <Lines key={place} text={piece} />
            ),
          )}
      </div>
    </>
  );
}

function Lines({ text }: { text: string }) {
  return text
    .split("\n")
    .filter(Boolean)
    .map((line, place) =>
      line.startsWith("#") ? (
        <strong key={place} className={style.destination}>
          {sentence(line.replace(/^#+ /, ""))}
        </strong>
      ) : (
        <span key={place} className="muted">
          {sentence(line)}
        </span>
      ),
    );
}
