import { forgetAllDrafts } from "../panels/chat/draft";
import { forgetPlaces } from "../shell/layout";
import { send } from "./client";
import { lastUser, signedIn, signedOut } from "./session";

/** `problem` is why the last sign-in through the provider failed. */
export async function signInOptions(): Promise<{ oidc: { name: string; url: string } | null; problem: string }> {
  return (await send("/v1/auth/options", { headers: {} })).json();
}

export async function signInWithCode(code: string) {
  const response = await send("/v1/auth/sign-in", { method: "POST", headers: {}, body: JSON.stringify({ code }) });
  const { user, proof } = await response.json();
  if (lastUser() && lastUser() !== user) forgetUser();
  signedIn(user, proof);
}

export async function signInWithToken(token: string) {
  if (!/^[!-~]+$/.test(token)) throw new Error("A token has only plain letters, digits and signs, and no spaces.");
  const response = await send("/v1/auth/code", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
  await signInWithCode((await response.json()).code);
}

export async function signOut() {
  await send("/v1/auth/sign-out", { method: "POST" });
  signedOut();
  forgetUser();
  // Leaves nothing of this user in memory.
  location.assign("/");
}

function forgetUser() {
  forgetAllDrafts();
  forgetPlaces();
}
