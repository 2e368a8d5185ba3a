// The payload of a permalink: text compressed with zlib, whose checksum tells a damaged link, in URL-safe base64.

import { gather } from "./files";

const LARGEST_STATE = 32 << 20;

export async function encodeLink(text: string): Promise<string> {
  const packed = await new Response(
    new Blob([text]).stream().pipeThrough(new CompressionStream("deflate")),
  ).arrayBuffer();
  const base64 = btoa(Array.from(new Uint8Array(packed), (byte) => String.fromCharCode(byte)).join(""));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

export async function decodeLink(payload: string): Promise<string> {
  const packed = Uint8Array.from(atob(payload.replaceAll("-", "+").replaceAll("_", "/")), (byte) => byte.charCodeAt(0));
  const text = await gather(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate")), (bytes) => {
    if (bytes > LARGEST_STATE) throw new RangeError("it is too large");
  });
  return text.text();
}
