/* global addEventListener */
import { initSync } from "./page.js";

// The first message is the page's own module, compiled already.
addEventListener("message", ({ data }) => initSync({ module: data }), { once: true });
