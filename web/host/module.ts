// Fetches and compiles the page's WebAssembly module.

import { SECTION_NAME, join } from "./streams";

export async function loadModule(): Promise<WebAssembly.Module> {
  const response = await fetch("page_bg.wasm");
  if (!response.ok) throw new Error(`page_bg.wasm could not be fetched: HTTP ${response.status}`);
  const module = await WebAssembly.compile(await response.arrayBuffer());
  // Only a release build is split into streams.
  const streams = WebAssembly.Module.customSections(module, SECTION_NAME);
  return streams.length > 0 ? WebAssembly.compile(join(streams)) : module;
}
