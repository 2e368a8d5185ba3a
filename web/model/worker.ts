// The worker that holds a model. Its first message is a `Start`; all others, both ways, are the websocket's.

import { Llama } from "./llama";

export interface Start {
  name: string;
  source: string;
  file: Blob;
  threads: number;
}

/** What wasm-bindgen makes of `runner/src/main.rs`. */
interface RunnerModule {
  default(): Promise<unknown>;
  WorkerRunner: new (name: string, source: string) => { receive(text: string): void; turn(): boolean };
}

async function start({ name, source, file, threads }: Start): Promise<void> {
  const module = (await import(new URL("runner.js", import.meta.url).href)) as RunnerModule;
  const [llama] = await Promise.all([Llama.load(file, threads), module.default()]);
  Object.assign(globalThis, { llama });
  const runner = new module.WorkerRunner(name, source);

  // Each turn is a task of its own, so that the page's messages come in between. A timer would be delayed.
  const { port1, port2 } = new MessageChannel();
  let isTurnDue = false;
  const askForTurn = (): void => {
    if (!isTurnDue) port2.postMessage(undefined);
    isTurnDue = true;
  };
  port1.onmessage = () => {
    isTurnDue = false;
    if (runner.turn()) askForTurn();
  };
  onmessage = ({ data }: MessageEvent<string>) => {
    runner.receive(data);
    askForTurn();
  };
}

onmessage = ({ data }: MessageEvent<Start>) => {
  start(data).catch((error: unknown) => postMessage({ failure: error instanceof Error ? error.message : `${error}` }));
};
