// What the page takes from JavaScript. `src/page/host.rs` declares the same names, and `start.js` loads the module.

export * as documents from "./documents";
export { Editor } from "./editor";
export { download, receive, request, unpack } from "./files";
export { moveFocus, scrollTo } from "./focus";
export { decodeLink, encodeLink } from "./links";
export * as model from "./model";
export { loadModule } from "./module";
export { keep, recall } from "./store";
export { startWorker } from "./worker";
