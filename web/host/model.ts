// The way to the page's own model. All else about it is in `../model`, which is fetched when it is wanted.

import type * as Model from "../model/index";
import { KEPT_MODEL, recall } from "./store";

/** What the page hears of its model. */
export interface Listener {
  /** A message of the websocket's protocol. */
  receive(text: string): void;
  /** The model has gone, and perhaps another is on its way. */
  close(isLoading: boolean): void;
  fail(message: string): void;
}

let listener: Listener;
let model: typeof Model | undefined;
let dropped: File | undefined;

async function use(action: (module: typeof Model) => unknown): Promise<void> {
  try {
    model = await import("../model/index");
  } catch {
    return listener.fail("The part of the page that runs a model could not be fetched. Reload the page.");
  }
  action(model);
}

/** Called once, on a page without a runner. With `resumes`, the model of the last visit starts again. */
export async function attach(
  receive: Listener["receive"],
  close: Listener["close"],
  fail: Listener["fail"],
  resumes: boolean,
): Promise<void> {
  listener = { receive, close, fail };
  if (resumes && (await recall(KEPT_MODEL).catch(() => undefined))) await use((it) => it.resume(listener));
}

export const open = (): Promise<void> => use((it) => it.open(listener, dropped));
export const offer = (file: File): unknown => (dropped = file);
export const send = (text: string): void => model?.send(text);
export const file = (): Blob | undefined => model?.file();

/** Has the browser keep the site for visits without a network. It can only over HTTPS, or on localhost. */
export function keepSite(): void {
  navigator.serviceWorker?.register("offline.js").catch(() => undefined);
}
