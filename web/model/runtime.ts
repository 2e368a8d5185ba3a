// The files that run a model: llama.cpp and the runner. `../tools/runtime.js` builds them.

/** Their folder and their sizes. `null` in a page that was built without Emscripten. */
declare const RUNTIME: { folder: string; bytes: Record<string, number> } | null;

/** llama.cpp's threads wait for each other after every operation, so more than this seldom pay. */
const MAX_THREADS = 8;

export const isBuilt = RUNTIME !== null;

/** Threads need shared memory, which a browser grants only to a page with the headers that isolate it. */
export const threads = crossOriginIsolated
  ? Math.max(1, Math.min(MAX_THREADS, Math.floor(navigator.hardwareConcurrency / 2)))
  : 1;

const unused = threads > 1 ? "llama-single" : "llama-threads";
const needed = Object.entries(RUNTIME?.bytes ?? {}).filter(([name]) => !name.startsWith(unused));

export const bytes = needed.reduce((sum, [, size]) => sum + size, 0);

export const address = (name: string): string => new URL(`${RUNTIME?.folder}/${name}`, location.href).href;

/** Puts them where `../offline.js` finds them, in place of an earlier version's. */
export async function keep(): Promise<void> {
  const cache = await caches.open(cacheName());
  const wanted = needed.map(([name]) => address(name));
  const kept = (await cache.keys()).map(({ url }) => url);
  await cache.addAll(wanted.filter((url) => !kept.includes(url)));
  await Promise.all(kept.filter((url) => !wanted.includes(url)).map((url) => cache.delete(url)));
}

export const remove = (): Promise<boolean> => caches.delete(cacheName());

const cacheName = (): string => `railmask runtime ${new URL(".", location.href).href}`;
