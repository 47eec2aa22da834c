// One action: its form, and then its result.
import { useMutation } from "@tanstack/react-query";
import { Lock } from "lucide-react";
import { type KeyboardEvent, useEffect, useRef, useState } from "react";
import { ApiError } from "../api/client";
import { refresh } from "../api/queries";
import { Button } from "../ui/Button";
import { confirm } from "../ui/Dialog";
import { Ticks } from "../ui/Marks";
import { Facts } from "../ui/Page";
import { Problem } from "../ui/States";
import { Controls } from "./Controls";
import { asText, fromExample, fromPage, type Problems, toRequest } from "./draft";
import style from "./Form.module.css";
import { type Action, type Argument, callAction, type Fields, label, useLacks } from "./manifest";
import { tellOutcome, useOpened } from "./opened";
import frame from "./Palette.module.css";
import { Named, Within } from "./Picker";
import { Result } from "./Result";
import type { Here, Scope } from "./referents";
import { Stream } from "./Stream";

export function ActionForm({ action, here, onClose }: { action: Action; here: Here; onClose: () => void }) {
  const all = action.arguments;
  const [drafts, setDrafts] = useState(() => useOpened.getState().drafts ?? fromPage(all, here));
  const [tries, setTries] = useState(0);
  const lacks = useLacks(action.role);
  const form = useRef<HTMLFormElement>(null);
  const send = useMutation({
    mutationFn: async (request: Fields) => (action.output === "stream" ? {} : callAction(action, request)),
    onSettled: (answer, error) => {
      if (action.effect === "reads") return;
      void refresh();
      if (!form.current) tellOutcome(action, drafts, answer, error);
    },
    // A request may hold a key.
    gcTime: 0,
  });
  const mistakes: Problems = {};
  const request = toRequest(all, drafts, mistakes);
  const blamed = blame(send.error, all);
  const problems = { ...(blamed && send.error ? { [blamed]: send.error.message } : {}), ...(tries ? mistakes : {}) };
  const scope = { workspace_id: asText(drafts.workspace_id), session_id: asText(drafts.session_id) };

  // The focus moves on opening, coming back, and each refusal
  useEffect(() => {
    const find = (selector: string) => form.current?.querySelector<HTMLElement>(selector);
    const empty = [...(form.current?.querySelectorAll<HTMLInputElement>("[required]") ?? [])].find((it) => !it.value);
    const first = find(":is(input, select, textarea):not([role=combobox])") ?? find("input") ?? find("[type=submit]");
    (find("[aria-invalid=true], [data-invalid=true]") ?? empty ?? first)?.focus();
  }, [tries, blamed, send.isSuccess]);

  // There is nothing to ask, and nothing to lose.
  const atOnce = !all.length && action.effect === "reads" && !lacks;
  const { mutate } = send;
  useEffect(() => {
    if (atOnce) mutate({});
  }, [atOnce, mutate]);

  async function submit() {
    if (lacks || send.isPending) return;
    if (Object.keys(mistakes).length) return setTries(tries + 1);
    const detail = <Stakes action={action} request={request} scope={scope} />;
    const question = { title: `${action.title}?`, detail, verb: action.title.split(" ")[0] ?? "" };
    if (action.effect !== "destroys" || (await confirm(question))) send.mutate(request);
  }
  function change(next: typeof drafts) {
    if (send.isError) send.reset();
    setDrafts(next);
  }
  function onKeyDown(event: KeyboardEvent) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    void submit();
  }

  if (send.isSuccess) {
    const buttons = (
      <>
        {!atOnce && <Button onClick={send.reset}>Back to the form</Button>}
        <Button look="primary" onClick={onClose}>
          Close
        </Button>
      </>
    );
    if (action.output === "stream") return <Stream action={action} request={send.variables} buttons={buttons} />;
    return <Result action={action} request={send.variables} first={send.data} buttons={buttons} />;
  }
  const [required, optional] = [all.filter((each) => each.required), all.filter((each) => !each.required)];
  return (
    <form
      ref={form}
      className={frame.step}
      aria-label={action.title}
      noValidate
      onKeyDown={onKeyDown}
      onSubmit={(event) => {
        event.preventDefault();
        void submit();
      }}
    >
      <div className={frame.body}>
        <p className="muted">
          <Ticks text={action.summary} />
        </p>
        {lacks && (
          <p className={style.locked}>
            <Lock /> This needs the {action.role} role, which you do not have.
          </p>
        )}
        <Within value={scope}>
          {required.length > 0 && <Controls all={required} drafts={drafts} problems={problems} onChange={change} />}
          {required.length > 0 && optional.length > 0 && <h3 className={style.optional}>Optional</h3>}
          {optional.length > 0 && <Controls all={optional} drafts={drafts} problems={problems} onChange={change} />}
        </Within>
      </div>
      <div className={frame.footer}>
        {action.examples.map((example, place) => {
          const loaded = fromExample(all, example, drafts);
          // One that holds only ids would change nothing.
          if (!Object.values(fromExample(all, example)).some(Boolean)) return null;
          return (
            <Button key={JSON.stringify(example)} look="quiet" onClick={() => change(loaded)}>
              {action.examples.length > 1 ? `Load example ${place + 1}` : "Load an example"}
            </Button>
          );
        })}
        <span className={frame.outcome}>{!blamed && <Problem error={send.error} />}</span>
        <Button
          type="submit"
          look={action.effect === "destroys" ? "danger" : "primary"}
          busy={send.isPending}
          disabled={lacks}
        >
          {action.title}
        </Button>
      </div>
    </form>
  );
}

/** The argument whose name the gateway's refusal starts with. */
function blame(error: Error | null, all: Argument[]): string | undefined {
  const word = error instanceof ApiError && error.kind === "invalid" && /^`?([a-z_]+)\b/.exec(error.message)?.[1];
  return all.find(({ name }) => name === word)?.name;
}

function Stakes({ action, request, scope }: { action: Action; request: Fields; scope: Scope }) {
  const given = action.arguments.filter(({ name, secret }) => name in request && !secret);
  return (
    <div className="stack">
      <p>
        <Ticks text={action.summary} /> It cannot be taken back.
      </p>
      <Facts
        facts={given.map(({ name, refers_to }) => {
          const value = request[name];
          const text = typeof value === "string" ? value : JSON.stringify(value);
          return [
            label(name),
            <strong key={name}>{refers_to ? <Named referent={refers_to} value={text} scope={scope} /> : text}</strong>,
          ];
        })}
      />
    </div>
  );
}
