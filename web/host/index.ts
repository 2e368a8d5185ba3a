// What the page takes from JavaScript. `src/page/host.rs` declares the same names.

export { Editor } from "./editor";
export { receive, unpack } from "./files";
export { keep, recall } from "./store";
export { startWorker } from "./worker";
