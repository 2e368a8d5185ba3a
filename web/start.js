import * as host from "./host.js";
import start from "./page.js";

// A global and not an import, because the worker loads page.js too and has no use for an editor.
globalThis.host = host;
await start({ module_or_path: host.loadModule() });
