// Tells the desktop of each request for approval that comes while the user is looking elsewhere.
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

/** Goes on until the returned function is called. */
export function notifyOfApprovals(): () => void {
  const shown = new Map<string, Notification>();
  return useLive.subscribe((now, before) => {
    if (now.approvals === before.approvals) return;
    const mine = (state: typeof now) => state.approvals.filter((one) => !one.waits_for_others);
    const approvals = mine(now);
    const [pending, known] = [approvals, mine(before)].map((list) => new Set(list.map((one) => one.approval_id)));
    for (const [id, notification] of shown) {
      if (pending?.has(id)) continue;
      notification.close();
      shown.delete(id);
    }
    // What was waiting when the page opened is no news.
    if (!before.spend || !useNotifications.getState().on || document.hasFocus()) return;
    const id = approvals.findLast(({ approval_id }) => !known?.has(approval_id))?.approval_id;
    if (!id) return;
    // It does not quote the request, since it may show on a locked or shared screen. The tag merges those of all tabs.
    const body = approvals.length > 1 ? `${approvals.length} requests are waiting.` : "A request is waiting.";
    const notification = new Notification("Terret needs your approval", { body, tag: id });
    notification.onclick = () => {
      focus();
      navigate(`/approvals/${id}`);
    };
    shown.set(id, notification);
  });
}
