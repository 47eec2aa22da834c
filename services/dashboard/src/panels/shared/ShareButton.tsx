import { Eye, Share2 } from "lucide-react";
import { lazy, Suspense, use, useState } from "react";
import { SharedBy, useTeam } from "../../api/queries";
import { useNarrow } from "../../shell/useNarrow";
import { Button } from "../../ui/Button";
import { Badge } from "../../ui/Marks";
import { Frame } from "../../ui/Page";
import type { Kind } from "./kinds";

const ShareDialog = lazy(() => import("./ShareDialog"));

/** The owner's way to share something. For a reader, it says whose the thing is. */
export function ShareButton({ kind, id }: { kind: Kind; id: string }) {
  const [open, setOpen] = useState(false);
  const [owner, team] = [use(SharedBy), useTeam()];
  const tight = [useNarrow(), use(Frame).docked].includes(true);
  if (owner) {
    return (
      <span title={`${owner} shared this with you. You can read it, and not change it.`}>
        <Badge>
          <Eye /> <span className={tight ? "unseen" : undefined}>Shared by {owner}</span>
        </Badge>
      </span>
    );
  }
  if (!team) return null;
  return (
    <>
      <Button icon={Share2} label="Share" onClick={() => setOpen(true)} />
      <Suspense>{open && <ShareDialog kind={kind} id={id} onClose={() => setOpen(false)} />}</Suspense>
    </>
  );
}
