// Whether this browser is signed in. The cookie counts only beside the proof, which other ports cannot read.
import { create } from "zustand";

const KEY = "terret.proof";

export const useSession = create(() => ({ proof: localStorage.getItem(KEY) ?? "" }));

// Another tab signed in or out.
addEventListener("storage", () => useSession.setState({ proof: localStorage.getItem(KEY) ?? "" }));

export function credentials(): Record<string, string> {
  return { "X-Terret-Proof": localStorage.getItem(KEY) ?? "" };
}

export function signedIn(proof: string) {
  localStorage.setItem(KEY, proof);
  useSession.setState({ proof });
}

export function signedOut() {
  localStorage.removeItem(KEY);
  useSession.setState({ proof: "" });
}
