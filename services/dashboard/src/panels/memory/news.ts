// How a chat tells of what memory gave the model, and what the model did to it.
import type { Of } from "../../api/client";
import { plural, visible } from "../../ui/format";

type Told = { text: string; detail?: string };

const oneLine = (text: string) => visible(text.replace(/\s+/g, " "));

/** Nothing for another user's run, whose memories are withheld. */
export function memoryNews(event: Of<"Event">): Told | undefined {
  if (event.shared_by) return undefined;
  if (event.type === "scratchpad_written") return { text: "The scratchpad now", detail: event.text || "(Empty.)" };
  if (event.type === "memory_changed") {
    // In full, since nobody may have been asked.
    const text = `${event.forgotten ? "Forgot" : "Remembered"}: ${oneLine(event.memory?.text ?? "")}`;
    return { text, detail: event.replaced_text && `In place of: ${event.replaced_text}` };
  }
  if (event.type !== "memories_recalled") return undefined;
  const { memories, withdrawn, left_out } = event;
  const [only] = memories.length === 1 ? memories : [];
  const parts = [
    only && only.text.length < 200
      ? `Recalled${only.replaces.length ? ", as corrected" : ""}: ${oneLine(only.text)}`
      : memories.length && `Recalled ${plural(memories.length, "memory", "memories")}`,
    withdrawn.length && `Withdrew ${plural(withdrawn.length, "memory", "memories")}`,
    left_out && `${plural(left_out, "preference")} left out for room`,
  ];
  return { text: parts.filter(Boolean).join(" · "), detail: event.text };
}
