// Tells the desktop of each interruption, and each request that none tells of, that comes while the user is looking elsewhere.
import { navigate } from "wouter/use-browser-location";
import { create } from "zustand";
import { persist } from "zustand/middleware";
import { useLive } from "../../api/live";

export const useNotifications = create(persist(() => ({ on: false }), { name: "terret.notifications" }));

addEventListener("storage", () => useNotifications.persist.rehydrate());

export async function turnOn() {
  // Some phones have the class, but only a service worker may use it.
  if (!("Notification" in window) || !isSecureContext || /Android/.test(navigator.userAgent))
    throw new Error("This browser gives no notifications here. They need a desktop, and HTTPS or a loopback address.");
  if ((await Notification.requestPermission()) !== "granted")
    throw new Error("The browser blocks notifications from this site. Allow them in its settings for the site.");
  useNotifications.setState({ on: true });
}

type Live = ReturnType<typeof useLive.getState>;

/** By id. None quotes a request, since it may show on a locked or shared screen. */
function notices({ approvals, interruptions }: Live) {
  const mine = approvals.filter((one) => !one.waits_for_others);
  const body = mine.length > 1 ? `${mine.length} requests are waiting.` : "A request is waiting.";
  return new Map([
    ...mine
      .filter((one) => !one.gathered)
      .map(({ approval_id: id }) => [id, { title: "Terret needs your approval", body, url: `/approvals/${id}` }]),
    ...interruptions
      .filter((one) => !one.at_chat)
      .map((one) => [one.interruption_id, { title: "Terret needs you", body: one.summary, url: "/approvals/batches" }]),
  ] as [string, { title: string; body: string; url: string }][]);
}

/** Goes on until the returned function is called. */
export function notifyOfApprovals(): () => void {
  const shown = new Map<string, Notification>();
  return useLive.subscribe((now, before) => {
    if (now.approvals === before.approvals && now.interruptions === before.interruptions) return;
    const [pending, known] = [notices(now), notices(before)];
    for (const [id, notification] of shown) {
      if (pending.has(id)) continue;
      notification.close();
      shown.delete(id);
    }
    // What was waiting when the page opened is no news.
    if (!before.spend || !useNotifications.getState().on || document.hasFocus()) return;
    const [id, notice] = [...pending].findLast(([each]) => !known.has(each)) ?? [];
    if (!id || !notice) return;
    // The tag merges those of all tabs.
    const notification = new Notification(notice.title, { body: notice.body, tag: id });
    notification.onclick = () => {
      focus();
      navigate(notice.url);
    };
    shown.set(id, notification);
  });
}
