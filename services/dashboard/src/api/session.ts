// Whether this browser is signed in. The cookie counts only beside the proof, which other ports cannot read.
import { create } from "zustand";

const KEY = "terret.proof";
// Who signed in last. It outlasts a sign-in that has expired, as their drafts do.
const USER = "terret.user";

let pageUser = lastUser();

export const useSession = create(() => ({ proof: localStorage.getItem(KEY) ?? "" }));

// Another tab signed in or out.
addEventListener("storage", takeStored);

function takeStored() {
  pageUser ||= lastUser();
  const changed = pageUser !== lastUser();
  useSession.setState({ proof: changed ? "" : (localStorage.getItem(KEY) ?? "") });
  // Only a new page holds nothing of the user before.
  if (changed) location.reload();
}

export function lastUser(): string {
  return localStorage.getItem(USER) ?? "";
}

export function credentials(): Record<string, string> {
  return { "X-Terret-Proof": localStorage.getItem(KEY) ?? "" };
}

export function signedIn(user: string, proof: string) {
  localStorage.setItem(USER, user);
  localStorage.setItem(KEY, proof);
  takeStored();
}

export function signedOut() {
  localStorage.removeItem(KEY);
  useSession.setState({ proof: "" });
}
