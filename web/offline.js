// The service worker of an exported site. The network always comes first; a copy of the site stands in when it fails.
/* global addEventListener, caches, clients, fetch, registration, Request, Response, skipWaiting, URL */

/** `railmask export-site` writes it: a hash of the site, and all its files but the models and their runtime. */
const LIST = "offline.json";

/** Brings the copy up to date. `addAll` stores all of the files or none, so the copy is never a mix of two versions. */
async function refresh() {
  const cache = await caches.open(`railmask site ${registration.scope}`);
  const list = await (await fetch(LIST, { cache: "no-cache" })).json();
  if ((await (await cache.match(LIST))?.json())?.version === list.version) return;
  const wanted = [LIST, ...list.files].map((name) => new Request(name, { cache: "no-cache" }));
  await cache.addAll(wanted);
  for (const kept of await cache.keys()) {
    if (!wanted.some(({ url }) => url === kept.url)) await cache.delete(kept);
  }
}

async function copyOf({ url }) {
  const path = new URL(url).pathname.replace(/\/$/, "/index.html");
  const copy = await caches.match(path, { ignoreVary: true });
  // Some hosts redirect index.html to its folder, and a browser refuses a redirected reply to a navigation.
  return copy ? new Response(copy.body, copy) : Response.error();
}

addEventListener("install", (event) => event.waitUntil(refresh().then(() => skipWaiting())));
addEventListener("activate", (event) => event.waitUntil(clients.claim()));
addEventListener("fetch", (event) => {
  const { request } = event;
  if (request.method !== "GET" || !request.url.startsWith(registration.scope)) return;
  event.respondWith(fetch(request).catch(() => copyOf(request)));
  if (request.mode === "navigate") event.waitUntil(refresh().catch(() => undefined));
});
