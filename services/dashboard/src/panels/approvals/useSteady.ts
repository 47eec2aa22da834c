// Whether a control has been where it is for long enough that a press can be meant for it.
import { type RefObject, useEffect, useState } from "react";

export const STEADY_MS = 500;

const THRESHOLDS = Array.from({ length: 21 }, (_, step) => step / 20);

/** False for a moment after the element appears, after `content` changes, and after the page moves the element. */
export function useSteady(element: RefObject<HTMLElement | null>, content: string): boolean {
  const [steadyWith, setSteadyWith] = useState<string>();
  useEffect(() => {
    let timer: number | undefined;
    const unsettle = () => {
      setSteadyWith(undefined);
      clearTimeout(timer);
      timer = setTimeout(setSteadyWith, STEADY_MS, content);
    };
    unsettle();
    const stop = element.current && watchMoves(element.current, unsettle);
    return () => {
      clearTimeout(timer);
      stop?.();
    };
  }, [element, content]);
  return steadyWith === content;
}

// No event says that an element has moved, but it then leaves an observer's box that was drawn tightly around it.
function watchMoves(element: HTMLElement, moved: () => void): () => void {
  let box = element.getBoundingClientRect();
  let last = layout(element);
  let tight = observe();
  function observe() {
    const { clientWidth, clientHeight } = document.documentElement;
    const insets = [box.top, clientWidth - box.right, clientHeight - box.bottom, box.left];
    const rootMargin = insets.map((inset) => `${-Math.floor(inset)}px`).join(" ");
    const observer = new IntersectionObserver(check, { rootMargin, threshold: THRESHOLDS });
    observer.observe(element);
    return observer;
  }
  function check() {
    const [was, before] = [box, last];
    box = element.getBoundingClientRect();
    if (box.top === was.top && box.left === was.left) return;
    last = layout(element);
    if (last !== before) moved();
    tight.disconnect();
    tight = observe();
  }
  // The tight box sees nothing while the element is out of view.
  const entering = new IntersectionObserver(check, { threshold: THRESHOLDS });
  entering.observe(element);
  return () => {
    tight.disconnect();
    entering.disconnect();
  };
}

// A person's own scrolling leaves this as it is. Following a chat as it grows does not.
function layout(element: HTMLElement): string {
  let { top, left } = element.getBoundingClientRect();
  let height = 0;
  for (let parent = element.parentElement; parent; parent = parent.parentElement) {
    top += parent.scrollTop;
    height += parent.scrollHeight;
  }
  return [top, left, height].map(Math.round).join();
}
