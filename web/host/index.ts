// What the page takes from JavaScript. `src/page/host.rs` declares the same names, and `start.js` loads the module.

export { Editor } from "./editor";
export { receive, unpack } from "./files";
export { loadModule } from "./module";
export { keep, recall } from "./store";
export { startWorker } from "./worker";
