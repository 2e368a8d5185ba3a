// A model that runs in this tab. `../host/model.ts` fetches this module when it is first wanted.

import type { Listener } from "../host/model";
import { ModelDialog } from "./dialog";
import { Session } from "./session";

let session: Session | undefined;
let dialog: ModelDialog | undefined;

export async function resume(listener: Listener): Promise<void> {
  session ??= new Session(listener);
  await session.resume();
  if (session.state.failure && !dialog) listener.fail(session.state.failure);
}

export function open(listener: Listener, dropped?: File): void {
  session ??= new Session(listener);
  (dialog ??= new ModelDialog(session, listener)).show(dropped);
}

export const send = (text: string): void => session?.send(text);

/** The running model's file, from which the page reads the vocabulary. */
export const file = (): Blob | undefined => session?.state.running?.file;
