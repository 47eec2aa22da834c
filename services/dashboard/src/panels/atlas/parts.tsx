// Small things that several of the panel's views have.
import { Clock, TrendingDown, TrendingUp } from "lucide-react";
import type { FormEvent, ReactNode } from "react";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { visible } from "../../ui/format";
import { Badge, Ticks } from "../../ui/Marks";
import { Caution } from "../research/parts";
import { driftOf, isExpired, isThin, type Profile } from "./traits";

/** How far a profile can be relied on. */
export function Standing({ profile }: { profile: Profile }) {
  const drift = driftOf(profile);
  return (
    <span className="row wrap">
      {isThin(profile) ? (
        <Badge tone="warn">Too little evidence</Badge>
      ) : (
        // Not green, which beside a poor value would read as praise.
        <Badge>{profile.support === "strong" ? "Strong evidence" : "Supporting evidence"}</Badge>
      )}
      {isExpired(profile) && (
        <Badge tone="warn">
          <Clock /> Expired
        </Badge>
      )}
      {drift && (
        <Badge tone="accent">
          {drift === "up" ? <TrendingUp /> : <TrendingDown />} Drifted {drift}
        </Badge>
      )}
      {profile.local_only && <Badge>Partly local-only</Badge>}
    </span>
  );
}

export function Digest({ of }: { of: string }) {
  return <code title={of}>{of.slice(0, 12)}</code>;
}

/** Shown as text unless it is a web address. */
export function Address({ url }: { url: string }) {
  if (!/^https?:\/\//i.test(url)) return visible(url);
  return (
    <a href={url} target="_blank" rel="noreferrer">
      {visible(url)}
    </a>
  );
}

export function Cautions({ texts }: { texts: string[] }) {
  if (!texts.length) return null;
  return (
    <Caution>
      {texts.map((text) => (
        <p key={text}>
          <Ticks text={text} />
        </p>
      ))}
    </Caution>
  );
}

interface FormDialogProps {
  title: string;
  verb: string;
  change: { error: Error | null; isPending: boolean };
  /** Is given what reads a field by its name. An unticked box reads as empty. */
  send: (field: (name: string) => string) => void;
  onClose: () => void;
  children: ReactNode;
}

export function FormDialog({ title, verb, change, send, onClose, children }: FormDialogProps) {
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    if (!change.isPending) send((name) => `${form.get(name) ?? ""}`.trim());
  }
  return (
    <Dialog title={title} onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        {children}
        <FormEnd verb={verb} error={change.error} busy={change.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}
