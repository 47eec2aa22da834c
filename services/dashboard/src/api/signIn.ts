import { forgetAllDrafts } from "../panels/chat/draft";
import { send } from "./client";
import { signedIn, signedOut } from "./session";

export async function signInWithCode(code: string) {
  const response = await send("/v1/auth/sign-in", { method: "POST", headers: {}, body: JSON.stringify({ code }) });
  signedIn((await response.json()).proof);
}

export async function signInWithToken(token: string) {
  if (!/^[!-~]+$/.test(token)) throw new Error("A token has only plain letters, digits and signs, and no spaces.");
  const response = await send("/v1/auth/code", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
  await signInWithCode((await response.json()).code);
}

export async function signOut() {
  await send("/v1/auth/sign-out", { method: "POST" });
  signedOut();
  forgetAllDrafts();
  // Leaves nothing of this user in memory.
  location.assign("/");
}
