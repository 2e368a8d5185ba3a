// The one model of this tab: fetching it, its worker, and keeping it for the next visit.

import type { Listener } from "../host/model";
import { KEPT_MODEL, keep, recall } from "../host/store";
import * as runtime from "./runtime";
import { type Offer, fetchFile, refusal } from "./sources";
import type { Start } from "./worker";

/** Set while a model loads. If loading kills the tab, the reload finds it and does not try again unasked. */
const LOADING = "railmask.model.loading";

export interface Model {
  name: string;
  source: string;
  file: Blob;
}

export interface State {
  running?: Model;
  kept?: Model;
  /** What is on its way. `arrived` is left out once its file is here. */
  coming?: { name: string; bytes: number; arrived?: number };
  failure?: string;
}

export class Session {
  state: State = {};
  onChange = (): void => undefined;
  readonly ready: Promise<void>;
  private worker?: Worker;
  private attempt = new AbortController();

  constructor(private readonly listener: Listener) {
    this.ready = recall(KEPT_MODEL).then(
      (kept) => this.change({ kept: kept as Model | undefined }),
      () => undefined,
    );
  }

  send(text: string): void {
    this.worker?.postMessage(text);
  }

  /** Starts the model of the last visit. */
  async resume(): Promise<void> {
    await this.ready;
    if (!sessionStorage.getItem(LOADING)) await this.startKept();
  }

  async startKept(): Promise<void> {
    const { kept } = this.state;
    if (kept) await this.begin(kept.name, (signal) => this.load(kept, signal));
  }

  /** Fetches a model, and runs and keeps it. The one before it runs until the file is here. */
  async take(offer: Offer): Promise<void> {
    const { name, source, bytes } = offer;
    const failure = refusal(offer);
    if (failure) return this.change({ failure });
    await this.begin(name, async (signal) => {
      const progress = (arrived: number): void => this.change({ coming: { name, bytes, arrived } });
      progress(0);
      const model = { name, source, file: await fetchFile(offer, signal, progress) };
      if ((await model.file.slice(0, 4).text()) !== "GGUF") throw new Error("it is not a GGUF file");
      await this.load(model, signal);
      await keep(KEPT_MODEL, model).then(
        () => this.change({ kept: model }),
        () => this.listener.fail(`The browser has no room to keep ${name}, so it will be gone after a reload.`),
      );
    });
  }

  cancel(): void {
    this.attempt.abort();
  }

  async remove(): Promise<void> {
    this.stop();
    await Promise.allSettled([keep(KEPT_MODEL, undefined), isSecureContext && runtime.remove()]);
    this.change({ kept: undefined });
  }

  private async begin(name: string, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    this.cancel();
    const { signal } = (this.attempt = new AbortController());
    this.change({ failure: undefined });
    try {
      await work(signal);
    } catch (error) {
      if (!signal.aborted) this.change({ failure: `${name} cannot be run: ${(error as Error).message}.` });
    }
    if (signal === this.attempt.signal) this.change({ coming: undefined });
  }

  private async load(model: Model, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.stop(true);
    this.change({ coming: { name: model.name, bytes: model.file.size } });
    sessionStorage.setItem(LOADING, model.name);
    const worker = (this.worker = new Worker(runtime.address("worker.js"), { type: "module" }));
    worker.postMessage({ ...model, threads: runtime.threads } satisfies Start);
    try {
      await new Promise<void>((loaded, failed) => {
        signal.onabort = failed;
        const crash = (cause: string): void => {
          failed(new Error(cause));
          if (this.state.running !== model) return;
          this.stop();
          this.listener.fail(`${model.name} has stopped: ${cause}.`);
        };
        worker.onerror = ({ message }) => crash(message || "its runtime could not be fetched");
        worker.onmessage = ({ data }: MessageEvent<string | { failure: string }>) => {
          if (typeof data !== "string") return crash(data.failure);
          if (this.state.running !== model) this.change({ running: model });
          this.listener.receive(data);
          loaded();
        };
      });
    } catch (error) {
      if (this.worker === worker) this.stop();
      throw error;
    } finally {
      sessionStorage.removeItem(LOADING);
    }
    // Without this the model still runs, though not offline.
    if (isSecureContext) await runtime.keep().catch(() => undefined);
  }

  private stop(isLoading = false): void {
    this.worker?.terminate();
    this.worker = undefined;
    this.change({ running: undefined });
    this.listener.close(isLoading);
  }

  private change(changed: State): void {
    this.state = { ...this.state, ...changed };
    this.onChange();
  }
}
