// Large files, as streams: fetched with progress, and unpacked if they are gzipped.

/** Past this, a gzipped file is not unpacked further. It is the most that the page reads of any file. */
const LARGEST = 256 * 2 ** 20;

/** Gathers a stream, and tells `seen` how many bytes have come so far. */
export async function gather(
  stream: ReadableStream<Uint8Array<ArrayBuffer>>,
  seen: (bytes: number) => void,
): Promise<Blob> {
  const reader = stream.getReader();
  const parts = [];
  let bytes = 0;
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    parts.push(part.value);
    seen((bytes += part.value.length));
  }
  return new Blob(parts);
}

export async function unpack(file: Blob): Promise<Blob> {
  const [first, second] = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  if (first !== 0x1f || second !== 0x8b) return file;
  return gather(file.stream().pipeThrough(new DecompressionStream("gzip")), (bytes) => {
    if (bytes > LARGEST) throw new RangeError("unpacked, it is larger than 256 MiB");
  }).catch((error: unknown) => {
    throw error instanceof RangeError ? error : new Error("it is damaged gzip");
  });
}

/** The unpacked body of a reply. `size` is that of the file, or 0 if only the reply knows it. */
export async function receive(response: Response, size: number, progress: (share: number) => void): Promise<Blob> {
  const total = size || Number(response.headers.get("content-length"));
  const seen = (bytes: number): void => progress(total ? Math.min(bytes / total, 1) : 0);
  const file = response.body ? await gather(response.body, seen) : new Blob();
  progress(1);
  return unpack(file);
}

/** Fetches a path relative to the page. A cached copy is used only if the server says that it still holds. */
export function request(path: string, key?: string, timeoutMs?: number): Promise<Response> {
  const headers: HeadersInit = key ? { Authorization: `Bearer ${key}` } : {};
  const signal = timeoutMs ? AbortSignal.timeout(timeoutMs) : null;
  return fetch(path.replace(/^\//, ""), { cache: "no-cache", headers, signal });
}

/** Offers a text as a file to save. */
export function download(name: string, type: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
