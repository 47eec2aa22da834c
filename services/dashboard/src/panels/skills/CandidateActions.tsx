import { useMutation } from "@tanstack/react-query";
import { type FormEvent, type ReactNode, useRef, useState } from "react";
import { call, type Of } from "../../api/client";
import { refresh, useMay, useRead } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { Buttons, Dialog } from "../../ui/Dialog";
import { Field, Input, Select, TextArea } from "../../ui/Form";
import { Problem } from "../../ui/States";
import { useSteady } from "../approvals/useSteady";
import style from "./Skills.module.css";

const ROLLING_BACK = {
  title: "Roll this promotion back?",
  detail: "The version that it replaced comes back, or the skill that it added is removed. It is not proposed again.",
  verb: "Roll back",
};

// By the draft's digest. Closing the dialog by accident loses nothing.
const edits = new Map<string, string>();

interface Props {
  candidate: Of<"SkillCandidate">;
  /** Its request, while that waits. */
  approval?: Of<"Approval">;
}

// The draft is kept as it was when the dialog opened, so that no other is promoted.
type Open = { what: "develop" | "redraft" | "reject" } | { what: "promote" | "edit"; text: string; digest: string };

export function CandidateActions({ candidate: { candidate_id, state, working }, approval }: Props) {
  const [open, setOpen] = useState<Open>();
  if (!useMay("member")) return null;
  const draft = approval && { text: approval.proposal?.text ?? "", digest: approval.digest };
  const undecided = !["promoted", "rejected", "rolled_back"].includes(state);
  const onClose = () => setOpen(undefined);
  const promote = (draft_digest: string, text = "") => call("PromoteCandidate", { candidate_id, draft_digest, text });
  const develop = (form: FormData) =>
    call("DevelopCandidate", {
      candidate_id,
      budget_usd: Number(form.get("budget")),
      model: String(form.get("model") ?? ""),
      redraft: open?.what === "redraft",
    });
  return (
    <div className="row wrap">
      {draft && (
        <>
          <Button look="primary" onClick={() => setOpen({ what: "promote", ...draft })}>
            Promote…
          </Button>
          <Button onClick={() => setOpen({ what: "edit", ...draft })}>Edit…</Button>
        </>
      )}
      {!working && (state === "found" || state === "drafted") && (
        <Button look="primary" onClick={() => setOpen({ what: "develop" })}>
          {state === "found" ? "Draft and try it…" : "Try it…"}
        </Button>
      )}
      {!working && undecided && state !== "found" && (
        <Button onClick={() => setOpen({ what: "redraft" })}>Draft it anew…</Button>
      )}
      {undecided && <Button onClick={() => setOpen({ what: "reject" })}>Reject…</Button>}
      {state === "promoted" && (
        <Action ask={ROLLING_BACK} run={() => call("RollBackCandidate", { candidate_id })}>
          Roll back
        </Action>
      )}
      {open?.what === "promote" && (
        <Asking title="Promote this draft?" verb="Promote" wide send={() => promote(open.digest)} onClose={onClose}>
          <p className="muted">Models will follow it in your sessions. You can roll it back.</p>
          <Code text={open.text} language="markdown" wrap />
        </Asking>
      )}
      {open?.what === "edit" && (
        <Asking
          title="Edit, then promote"
          verb="Promote the edit"
          wide
          send={() => promote(open.digest, edits.get(open.digest))}
          onClose={onClose}
        >
          <Field label="SKILL.md" hint="Your text is promoted without a trial.">
            <TextArea
              data-autofocus
              required
              className={style.editor}
              spellCheck={false}
              defaultValue={edits.get(open.digest) ?? open.text}
              onChange={({ target }) => edits.set(open.digest, target.value)}
            />
          </Field>
        </Asking>
      )}
      {open?.what === "reject" && (
        <Asking
          title="Reject this candidate?"
          verb="Reject"
          danger
          send={(form) => call("RejectCandidate", { candidate_id, reason: String(form.get("reason")) })}
          onClose={onClose}
        >
          <Field label="Reason, if you like" hint="This is for good: the same procedure is not proposed again.">
            <Input name="reason" data-autofocus />
          </Field>
        </Asking>
      )}
      {(open?.what === "develop" || open?.what === "redraft") && (
        <Asking
          title={open.what === "redraft" ? "Draft it anew" : "Develop this candidate"}
          verb="Start"
          send={develop}
          onClose={onClose}
        >
          <p className="muted">
            {open.what === "redraft" && "Any draft that it has is replaced. "}
            Its tasks are done again with the draft and without, in copies of their workspaces.
          </p>
          <Field label="Budget, in USD" hint="For the draft and the trial together.">
            <Input name="budget" type="number" min={0} step="any" defaultValue={1} required data-autofocus />
          </Field>
          {(state === "found" || open.what === "redraft") && <Drafter />}
        </Asking>
      )}
    </div>
  );
}

function Drafter() {
  const { data, error } = useRead("ListModels", { cached: true });
  return (
    <Field label="Model that drafts" hint={error && <Problem error={error} />}>
      <Select name="model">
        <option value="">Let Terret choose</option>
        {data?.models.map(({ name }) => (
          <option key={name}>{name}</option>
        ))}
      </Select>
    </Field>
  );
}

interface AskingProps {
  title: string;
  verb: string;
  wide?: boolean;
  danger?: boolean;
  send: (form: FormData) => Promise<unknown>;
  onClose: () => void;
  children: ReactNode;
}

function Asking({ title, verb, wide, danger, send, onClose, children }: AskingProps) {
  const sending = useMutation({ mutationFn: send, onSuccess: onClose, onSettled: () => void refresh() });
  // The second half of a double click must not answer it.
  const steady = useSteady(useRef(null), title);
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    if (steady && !sending.isPending) sending.mutate(new FormData(event.currentTarget));
  }
  return (
    <Dialog title={title} wide={wide} onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        {children}
        <Problem error={sending.error} />
        <Buttons>
          <Button onClick={onClose}>Cancel</Button>
          <Button
            type="submit"
            look={danger ? "danger" : "primary"}
            busy={sending.isPending}
            aria-disabled={!steady || sending.isPending}
          >
            {verb}
          </Button>
        </Buttons>
      </form>
    </Dialog>
  );
}
