// For news that has no control to stand beside. A control's own failure goes in a `<Problem>`.
import { X } from "lucide-react";
import { useEffect, useState } from "react";
import { create } from "zustand";
import { Button } from "./Button";
import { Badge, Ticks } from "./Marks";
import style from "./Toasts.module.css";

const SHOWN_MS = 8_000;

interface Toast {
  /** Toasts with one topic are merged. */
  topic: string;
  text: string;
  /** It stays until it is dismissed, as does one with an action. */
  failure?: boolean;
  action?: { label: string; run: () => void };
}

type Merged = Toast & { times: number; latest: string };

const useToasts = create<{ toasts: Merged[] }>(() => ({ toasts: [] }));

export function toast(news: Toast) {
  const { toasts } = useToasts.getState();
  const first = toasts.find(({ topic }) => topic === news.topic);
  const merged = {
    ...news,
    // The first is most often the cause of the rest.
    text: first?.text ?? news.text,
    latest: news.text,
    times: (first?.times ?? 0) + 1,
    failure: first?.failure || news.failure,
    action: news.action ?? first?.action,
  };
  useToasts.setState({ toasts: first ? toasts.map((each) => (each === first ? merged : each)) : [...toasts, merged] });
}

export function dismiss(topic: string) {
  useToasts.setState(({ toasts }) => ({ toasts: toasts.filter((each) => each.topic !== topic) }));
}

export function Toasts() {
  return (
    <section className={style.toasts} aria-label="Notices" aria-live="polite">
      {useToasts().toasts.map((each) => (
        <Shown key={each.topic} toast={each} />
      ))}
    </section>
  );
}

function Shown({ toast }: { toast: Merged }) {
  const [held, hold] = useState(false);
  const { topic, text, latest, times, action } = toast;
  useEffect(() => {
    if (held || toast.action || toast.failure) return;
    const timer = setTimeout(dismiss, SHOWN_MS, toast.topic);
    return () => clearTimeout(timer);
  }, [held, toast]);
  return (
    <div className={style.toast} onPointerEnter={() => hold(true)} onPointerLeave={() => hold(false)}>
      <div className="grow">
        <Ticks text={text} />
        {latest !== text && (
          <div className="muted">
            Latest: <Ticks text={latest} />
          </div>
        )}
      </div>
      {times > 1 && <Badge>{times} times</Badge>}
      {action && (
        <Button
          onClick={() => {
            dismiss(topic);
            action.run();
          }}
        >
          {action.label}
        </Button>
      )}
      <Button icon={X} label="Dismiss" onClick={() => dismiss(topic)} />
    </div>
  );
}
