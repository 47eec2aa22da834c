// The message that is being written in each chat, and the controls beside it. All of it survives a reload.
import { useMemo } from "react";
import { createStore, type StoreApi } from "zustand";
import type { Of } from "../../api/client";

export interface Draft {
  text: string;
  mode: Of<"Run">["mode"];
  model: string;
  preference: Of<"Choice">["preference"];
  skills: string[];
  localOnly: boolean;
  /** How the answer is to be backed by sources. */
  backing: "" | "factual" | "research";
  images: Of<"ImageFile">[];
  /** Makes sending this very draft twice the same as sending it once. */
  key: string;
}

export type DraftStore = StoreApi<Draft>;

const BLANK: Draft = {
  text: "",
  mode: "",
  model: "",
  preference: "",
  skills: [],
  localOnly: false,
  backing: "",
  images: [],
  key: "",
};
const PREFIX = "terret.draft.";
const DATABASE = "terret.drafts";
const stores = new Map<string, DraftStore>();

export function settingsOf({ mode, model, preference, localOnly }: Draft) {
  return { mode, model, preference, local_only: localOnly };
}

/** A new chat's `sessionId` is empty. */
export function draftOf(sessionId: string): DraftStore {
  const name = PREFIX + sessionId;
  const known = stores.get(name);
  if (known) return known;
  const store = createStore<Draft>(() => ({ ...BLANK, ...JSON.parse(localStorage.getItem(name) ?? "{}") }));
  stores.set(name, store);
  let restoring = false;
  void onImages("readonly", (table) => table.get(name)).then((images) => {
    restoring = true;
    if (images && !store.getState().images.length) store.setState({ images });
    restoring = false;
  });
  store.subscribe((draft, before) => {
    if (restoring) return;
    if (draft.images !== before.images) {
      void onImages("readwrite", (table) => (draft.images.length ? table.put(draft.images, name) : table.delete(name)));
    }
    // It is another message now.
    if (draft.key && draft.key === before.key) store.setState({ key: "" });
    else save(name, draft);
  });
  return store;
}

export function useDraftStore(sessionId: string): DraftStore {
  return useMemo(() => draftOf(sessionId), [sessionId]);
}

export function forgetDraft(sessionId: string) {
  draftOf(sessionId).setState({ ...BLANK, images: [] });
}

/** For signing out: the next user of this browser must not find them. */
export function forgetAllDrafts() {
  for (const name of Object.keys(localStorage)) if (name.startsWith(PREFIX)) localStorage.removeItem(name);
  indexedDB.deleteDatabase(DATABASE);
}

function save(name: string, draft: Draft) {
  const text = JSON.stringify({ ...draft, images: [] });
  try {
    if (text === JSON.stringify(BLANK)) localStorage.removeItem(name);
    else localStorage.setItem(name, text);
  } catch {
    // The browser's store is full. The page still has the draft, and an older one must not come back in its place.
    localStorage.removeItem(name);
  }
}

/** Images are too large for localStorage. Where a browser refuses IndexedDB, they last as long as the page. */
function onImages(mode: IDBTransactionMode, use: (table: IDBObjectStore) => IDBRequest) {
  return new Promise<Draft["images"] | undefined>((done) => {
    const opening = indexedDB.open(DATABASE);
    opening.onupgradeneeded = () => opening.result.createObjectStore("images");
    opening.onsuccess = () => {
      const request = use(opening.result.transaction("images", mode).objectStore("images"));
      request.onsuccess = () => done(request.result);
      opening.result.close();
    };
  });
}
