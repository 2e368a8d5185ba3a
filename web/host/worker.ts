// Starts the worker on the page's own WebAssembly module, so that a new one costs no download and no compiling.

export function startWorker(module: WebAssembly.Module): Worker {
  const worker = new Worker("./start-worker.js", { type: "module" });
  worker.postMessage(module);
  return worker;
}
