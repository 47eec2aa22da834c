// Where a message is written and sent. During a run, it steers that run or answers its question.
import { useMutation } from "@tanstack/react-query";
import { ArrowUp, ImagePlus, Square, WandSparkles, X } from "lucide-react";
import { type DragEvent, type KeyboardEvent, use, useEffect, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { useLocation } from "wouter";
import { useStore } from "zustand";
import { call } from "../../api/client";
import { useChange } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Problem } from "../../ui/States";
import style from "./Composer.module.css";
import { BackingPicker, LocalOnly, ModelPicker, ModePicker, SkillPicker } from "./Controls";
import { type Draft, type DraftStore, draftOf, settingsOf, useDraftStore } from "./draft";
import { IMAGE_TYPES, readImages } from "./images";
import { OpenLog, useLog } from "./log";
import { useMentions } from "./Mentions";

const touch = matchMedia("(pointer: coarse)");
const PROMPTS = {
  answer: "Write your answer",
  pause: "Write a message to go on with",
  child: "Steer the run",
  approval: "Add a message for the next step",
};

interface Props {
  workspaceId: string;
  /** The session has the label already. */
  localOnly?: boolean;
}

export function Composer({ workspaceId, localOnly = false }: Props) {
  const log = use(OpenLog);
  const [, go] = useLocation();
  const store = useDraftStore(log.sessionId);
  const draft = useStore(store);
  const running = useLog(({ busy, latest }) => (busy ? latest : undefined));
  const waitsFor = useLog((state) => state.waitsFor);
  const area = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const [caret, setCaret] = useState(0);
  const [dropping, setDropping] = useState(false);
  const stop = useChange("CancelRun");
  const attach = useMutation({
    mutationFn: (files: File[]) => readImages(files, store.getState().images),
    onSuccess: (added) => store.setState(({ images }) => ({ images: [...images, ...added] })),
  });
  const send = useMutation({ mutationFn: () => deliver(store, log.sessionId, workspaceId, Boolean(running)) });
  const mentions = useMentions(workspaceId, draft.text, caret, (from, by) => {
    flushSync(() => store.setState({ text: draft.text.slice(0, from) + by + draft.text.slice(caret) }));
    area.current?.setSelectionRange(from + by.length, from + by.length);
    setCaret(from + by.length);
  });
  useEffect(() => {
    // On a phone the keyboard would cover the conversation.
    if (touch.matches || !area.current) return;
    area.current.focus();
    area.current.selectionStart = area.current.value.length;
  }, []);

  const ready = Boolean(draft.text.trim());
  function submit() {
    if (!ready || send.isPending || attach.isPending) return;
    attach.reset();
    stop.reset();
    send.mutate(undefined, {
      onSuccess: (run) => {
        if (!log.sessionId) return go(`/chat/${run.session_id}`);
        log.showEnd();
        void log.catchUp();
      },
    });
  }
  const cancel = () => running && stop.mutate({ run_id: running.run_id });
  useEffect(() => {
    // Also while reading. Anything else that has the focus may have a use of its own for the key.
    function hear({ key, target, defaultPrevented }: globalThis.KeyboardEvent) {
      const taken = defaultPrevented || document.querySelector("dialog[open]");
      if (key === "Escape" && !taken && (target as Element).matches("body, main, [aria-label=Conversation]")) cancel();
    }
    addEventListener("keydown", hear);
    return () => removeEventListener("keydown", hear);
  });
  function press(event: KeyboardEvent) {
    // Safari reports the Enter that ends a composition only by this code.
    if (event.nativeEvent.isComposing || event.keyCode === 229) return;
    const sends = event.key === "Enter" && !event.shiftKey && (!touch.matches || event.ctrlKey || event.metaKey);
    if (mentions.press(event)) event.preventDefault();
    else if (event.key === "Escape" && !event.repeat && !event.defaultPrevented) cancel();
    else if (sends) {
      event.preventDefault();
      submit();
    }
  }
  function drag(event: DragEvent) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    setDropping(event.type === "dragover");
    if (event.type === "drop") attach.mutate([...event.dataTransfer.files]);
  }
  const onlyResearch = Boolean(log.sessionId) && !workspaceId;
  const plain = log.sessionId ? "Reply, or @ to attach a file" : "Describe a task, or @ to attach a file";
  const idle = onlyResearch || draft.backing === "research" ? "Ask a question to research" : plain;
  const context = { draft, change: store.setState, workspaceId, localOnly: localOnly || draft.localOnly };
  return (
    <fieldset
      className={style.composer}
      aria-label="New message"
      data-dropping={dropping}
      onDragOver={drag}
      onDragLeave={drag}
      onDrop={drag}
    >
      {mentions.list}
      <Attached draft={draft} change={store.setState} />
      <textarea
        ref={area}
        rows={1}
        aria-label="Message"
        placeholder={waitsFor ? PROMPTS[waitsFor] : running ? "Steer the run" : idle}
        value={draft.text}
        {...mentions.attributes}
        onChange={({ target }) => {
          store.setState({ text: target.value });
          setCaret(target.selectionStart);
        }}
        onSelect={({ currentTarget }) => setCaret(currentTarget.selectionStart)}
        onBlur={() => setCaret(0)}
        onKeyDown={press}
        onPaste={(event) => {
          const { files, types } = event.clipboardData;
          // A spreadsheet's cells come with a picture of themselves.
          if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
          event.preventDefault();
          attach.mutate([...files]);
        }}
      />
      <div className={style.problem}>
        <Problem error={send.error ?? attach.error ?? stop.error} />
      </div>
      <div className={style.bar}>
        <div className={style.controls}>
          <Button icon={ImagePlus} label="Attach images" onClick={() => picker.current?.click()} />
          {!onlyResearch && <ModePicker {...context} running={running} />}
          <ModelPicker {...context} running={running} />
          <SkillPicker {...context} />
          {!onlyResearch && <BackingPicker {...context} running={running} />}
          <LocalOnly {...context} fixed={localOnly} />
        </div>
        {running && (
          <Button
            look="plain"
            icon={Square}
            label="Stop"
            aria-keyshortcuts="Escape"
            className={style.stop}
            // The second half of a double click on Send lands here.
            onClick={({ detail }) => detail < 2 && cancel()}
          />
        )}
        {(ready || !running) && (
          <Button look="primary" icon={ArrowUp} label="Send" disabled={!ready} busy={send.isPending} onClick={submit} />
        )}
      </div>
      <input
        ref={picker}
        type="file"
        hidden
        multiple
        accept={IMAGE_TYPES.join()}
        onChange={({ target }) => {
          attach.mutate([...(target.files ?? [])]);
          target.value = "";
        }}
      />
    </fieldset>
  );
}

/** The draft is emptied only once the server has it, and keeps whatever was typed meanwhile. */
async function deliver(store: DraftStore, sessionId: string, workspaceId: string, steering: boolean) {
  const backing = steering ? "" : store.getState().backing;
  if (!sessionId && !workspaceId && backing !== "research") throw new Error("Choose a workspace first.");
  if (!store.getState().key) store.setState({ key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  const sent = store.getState();
  const place = sessionId ? { session_id: sessionId } : { workspace_id: workspaceId };
  const run = await call("StartRun", {
    ...place,
    ...settingsOf(sent),
    prompt: sent.text,
    images: sent.images,
    skills: sent.skills,
    research: backing === "research",
    factual: backing === "factual",
    idempotency_key: `${sent.key} ${sessionId || workspaceId}`,
  });
  const now = store.getState();
  const left = {
    ...now,
    key: "",
    text: now.text.startsWith(sent.text) ? now.text.slice(sent.text.length) : now.text,
    images: now.images.filter((image) => !sent.images.includes(image)),
    skills: now.skills.filter((name) => !sent.skills.includes(name)),
  };
  draftOf(run.session_id).setState(left);
  // Accepting everything is chosen for each chat, on purpose.
  const mode = now.mode === "accept-all" ? "" : now.mode;
  if (!sessionId) store.setState({ key: "", text: "", images: [], skills: [], localOnly: false, backing: "", mode });
  return run;
}

function Attached({ draft: { images, skills }, change }: { draft: Draft; change: DraftStore["setState"] }) {
  if (!images.length && !skills.length) return null;
  return (
    <ul className={style.attached}>
      {images.map((image, place) => (
        <li key={place}>
          <img src={`data:image/png;base64,${image.data}`} alt="" />
          <span className="clip">{image.name}</span>
          <Button
            icon={X}
            label={`Remove ${image.name}`}
            onClick={() => change({ images: images.toSpliced(place, 1) })}
          />
        </li>
      ))}
      {skills.map((name, place) => (
        <li key={name}>
          <WandSparkles />
          <span className="clip">{name}</span>
          <Button icon={X} label={`Remove ${name}`} onClick={() => change({ skills: skills.toSpliced(place, 1) })} />
        </li>
      ))}
    </ul>
  );
}
