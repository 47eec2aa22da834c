// The choices at a request. A press that was meant for something else must never make one.
import { useMutation } from "@tanstack/react-query";
import {
  type ComponentProps,
  type KeyboardEvent,
  type Ref,
  useEffect,
  useImperativeHandle,
  useMemo,
  useRef,
  useState,
} from "react";
import { call, type Request } from "../../api/client";
import { queries, refresh } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Choices, Field, Input, TextArea } from "../../ui/Form";
import { COMMAND_KEY, Key, Status, Ticks } from "../../ui/Marks";
import { Problem } from "../../ui/States";
import style from "./Card.module.css";
import { editable } from "./editing";
import { STEADY_MS, useSteady } from "./useSteady";
import { type Approval, isPublication, needsReview, sentence, spelled, waitsFor } from "./wording";

// A key that another follows this soon was the start of a word.
const LONE_KEY_MS = 300;
export const MOVED = "Nothing was decided, because this request had just moved. Check it, then try again.";
const TYPED = "Nothing was decided, because that looked like typing.";
const SCOPES = [
  ["session", "This session"],
  ["workspace", "This workspace"],
] as const;

type Step = "choose" | "confirm" | "session" | "workspace" | "edit" | "reason";
type Approving = Omit<Request<"Approve">, "approval_id">;

interface Draft {
  step: Step;
  edit?: string;
  reason: string;
}

// What was typed outlasts the card, which goes when it is scrolled away or another request is chosen.
const drafts = new Map<string, Draft>();

export interface Keys {
  /** Takes every key that is pressed outside a text field, and says whether it was one of its own. */
  press: (key: string) => boolean;
}

interface Props {
  approval: Approval;
  /** With it, the single keys are shown. */
  keys?: Ref<Keys>;
  onDecided: (approval: Approval) => void;
}

export function Decide({ approval, keys, onDecided }: Props) {
  const { approval_id, proposal, current_digest: digest, waits_for_others: onlyDeny } = approval;
  const draftId = approval_id + digest;
  const [draft, setDraft] = useState<Draft>(drafts.get(draftId) ?? { step: "choose", reason: "" });
  const [ignored, setIgnored] = useState("");
  const [shownAt] = useState(() => performance.now());
  const box = useRef<HTMLFormElement>(null);
  const stepped = useRef(false);
  const lastKey = useRef<{ at: number; timer?: number }>({ at: -STEADY_MS });
  const { step } = draft;
  const steady = useSteady(box, step);
  const editing = useMemo(() => (step === "edit" ? editable(approval) : undefined), [step, approval]);
  const rules = approval.assessment?.remembers ?? [];
  const decision = useMutation({
    mutationFn: (send: () => Promise<Approval>) => send(),
    onSuccess: (decided) => {
      drafts.delete(draftId);
      onDecided(decided);
      queries.setQueryData(["GetApproval", { approval_id }], decided);
    },
    onSettled: () => void refresh(),
  });

  function change(fields: Partial<Draft>) {
    const next = { ...draft, ...fields };
    drafts.set(draftId, next.step === "edit" || next.step === "reason" ? next : { ...next, step: "choose" });
    setDraft(next);
  }
  function go(next: Step) {
    stepped.current = true;
    decision.reset();
    change({ step: next });
  }
  const decide = (send: () => Promise<Approval>) => decision.isPending || decision.mutate(send);
  const approve = (how: Approving = {}) => decide(() => call("Approve", { approval_id, digest, ...how }));
  const deny = (reason = "") => decide(() => call("Deny", { approval_id, reason }));
  const yes = () => (needsReview(approval) ? go("confirm") : approve());
  const edit = draft.edit ?? editing?.original ?? "";

  function finish() {
    if (step === "reason") deny(draft.reason.trim());
    else if (step === "confirm") approve();
    else if (step === "session" || step === "workspace") approve({ remember: step });
    else if (editing && edit.trim()) approve(edit === editing.original ? {} : editing.request(edit));
  }

  useEffect(() => () => clearTimeout(lastKey.current.timer), []);
  useEffect(() => {
    if (stepped.current) (box.current?.querySelector<HTMLElement>("[data-first]") ?? box.current)?.focus();
    stepped.current = false;
  });

  useImperativeHandle(keys, () => ({
    press(key) {
      const [now, last] = [performance.now(), lastKey.current];
      clearTimeout(last.timer);
      if (last.timer) setIgnored(TYPED);
      lastKey.current = { at: key.length === 1 ? now : last.at };
      if (step !== "choose") {
        if (key.length === 1 && key !== " ") go("choose");
        return false;
      }
      const alone = (act: () => void) => () => {
        lastKey.current.timer = setTimeout(() => {
          lastKey.current.timer = undefined;
          act();
        }, LONE_KEY_MS);
      };
      const actions: Record<string, (() => void) | undefined> = {
        y: needsReview(approval) ? yes : alone(yes),
        n: alone(() => (proposal ? go("reason") : deny())),
        e: isPublication(approval) ? undefined : () => go("edit"),
        r: () => go("reason"),
        ...(rules.length ? { s: () => go("session"), w: () => go("workspace") } : {}),
      };
      if (!actions[key] || (onlyDeny && key !== "n" && key !== "r")) return false;
      if (now - shownAt < STEADY_MS) setIgnored(MOVED);
      else if (now - last.at < LONE_KEY_MS) setIgnored(TYPED);
      else {
        setIgnored("");
        actions[key]();
      }
      return true;
    },
  }));

  /** A button that does nothing until the request has stood still. A click with no `detail` came from the keyboard. */
  const guarded = (act: () => void, key = ""): ComponentProps<typeof Button> => ({
    "aria-disabled": !steady || decision.isPending || undefined,
    "aria-keyshortcuts": (keys && key) || undefined,
    onClick: ({ detail }) => {
      const meant = detail ? steady : performance.now() - shownAt >= STEADY_MS;
      setIgnored(meant ? "" : MOVED);
      if (meant) act();
    },
  });
  const hint = (key: string) =>
    keys && (
      <span aria-hidden className={style.hint}>
        <Key>{key}</Key>
      </span>
    );

  function onKeyDown(event: KeyboardEvent) {
    const inText = event.target instanceof HTMLTextAreaElement;
    if (event.nativeEvent.isComposing) return;
    // A held Enter would go through one step after another.
    if (event.key === "Enter" && event.repeat && !inText) event.preventDefault();
    else if (event.key === "Enter" && inText && (event.metaKey || event.ctrlKey)) finish();
    else if (event.key === "Escape" && step !== "choose") {
      event.stopPropagation();
      go("choose");
    }
  }

  const last = {
    choose: "",
    confirm: isPublication(approval) ? "Yes, publish it" : proposal ? "Yes, approve it" : "Yes, run it",
    session: "Approve and add the rule",
    workspace: "Approve and add the rule",
    edit: "Approve the edit",
    reason: "Deny",
  }[step];
  return (
    <form
      ref={box}
      className={style.decide}
      tabIndex={-1}
      onKeyDown={onKeyDown}
      onSubmit={(event) => {
        event.preventDefault();
        if (step === "reason") finish();
      }}
    >
      {step === "confirm" && (
        <p>
          <strong>Have you read all of it?</strong>{" "}
          {approval.assessment?.concerns.map((concern) => `${sentence(concern).replace(/\.$/, "")}.`).join(" ")}
        </p>
      )}
      {(step === "session" || step === "workspace") && (
        <>
          <Choices label="Remember for" value={step} options={SCOPES} onChange={(scope) => change({ step: scope })} />
          <ul className={style.rules} aria-label="Rules to add">
            {rules.map((rule) => (
              <li key={rule}>
                <Ticks text={spelled(rule)} />
              </li>
            ))}
          </ul>
        </>
      )}
      {editing && (
        <Field
          label={editing.label}
          hint={`${proposal ? "An edit has not been tried." : "It is denied if it opens more than the request did."} ${approval.approved_by.length ? "An edit voids the earlier approval. " : ""}${COMMAND_KEY}+Enter approves.`}
        >
          <TextArea
            data-first
            className={style.editor}
            spellCheck={false}
            autoCapitalize="off"
            autoCorrect="off"
            value={edit}
            onChange={({ target }) => change({ edit: target.value })}
          />
        </Field>
      )}
      {step === "reason" && (
        <Field
          label={proposal ? "Why not?" : "What should it do instead?"}
          hint={
            isPublication(approval)
              ? "Nothing will be sent."
              : proposal
                ? "It will not be proposed again."
                : "The model reads this."
          }
        >
          <Input data-first value={draft.reason} onChange={({ target }) => change({ reason: target.value })} />
        </Field>
      )}
      {step === "choose" ? (
        <div key="choose" className={style.buttons}>
          {onlyDeny ? (
            <span className={style.awaited}>
              <Status tone="accent">Waiting for {waitsFor(approval)}</Status>
            </span>
          ) : (
            <Button look={needsReview(approval) ? "plain" : "primary"} busy={decision.isPending} {...guarded(yes, "y")}>
              Approve{hint("Y")}
            </Button>
          )}
          <Button {...guarded(() => (proposal ? go("reason") : deny()), "n")}>Deny{hint("N")}</Button>
          <span className={style.others}>
            {rules.length > 0 && (
              <Button look="quiet" {...guarded(() => go("session"), "s")}>
                Remember…{hint("S")}
              </Button>
            )}
            {!onlyDeny && !isPublication(approval) && (
              <Button look="quiet" {...guarded(() => go("edit"), "e")}>
                Edit…{hint("E")}
              </Button>
            )}
            {!proposal && (
              <Button look="quiet" {...guarded(() => go("reason"), "r")}>
                Say why not…{hint("R")}
              </Button>
            )}
          </span>
        </div>
      ) : (
        // Back stands where Approve did, so that a double tap approves nothing.
        <div key="finish" className={style.buttons}>
          <Button onClick={() => go("choose")}>Back</Button>
          <Button
            data-first
            look={step === "reason" || (step === "confirm" && !proposal) ? "danger" : "primary"}
            busy={decision.isPending}
            disabled={editing && !edit.trim()}
            {...guarded(finish)}
          >
            {last}
            {!editing && hint("Enter")}
          </Button>
        </div>
      )}
      <Problem error={decision.error} />
      <p role="status" className={style.ignored}>
        {ignored}
      </p>
    </form>
  );
}
