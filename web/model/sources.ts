// Where a model can come from: this site, the Hugging Face Hub, or a file.

import { gather, request } from "../host/files";

const HUB = "https://huggingface.co";

/** llama.cpp's 32-bit build cannot read a larger file. */
const MAX_FILE_BYTES = 2 ** 31 - 1;

/** A model that has not been fetched yet. */
export interface Offer {
  name: string;
  /** What `railmask -m` takes for the same model. */
  source: string;
  bytes: number;
  /** The addresses of its parts, or the user's file. */
  parts: string[] | File;
}

export const megabytes = (bytes: number): string =>
  bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;

/** Why this tab cannot hold a model, if it cannot. Only some browsers tell the device's memory. */
export function refusal({ name, bytes }: Offer): string | undefined {
  const memory = ((navigator as { deviceMemory?: number }).deviceMemory ?? Infinity) * 2 ** 30;
  const limit = Math.min(MAX_FILE_BYTES, memory / 2);
  const way = "Choose a smaller file, or run this one with “railmask serve”.";
  if (bytes > limit) return `${name} has ${megabytes(bytes)}, and this tab can hold ${megabytes(limit)}. ${way}`;
  if (/-\d{5}-of-\d{5}$/.test(name)) return `${name} is one part of a split model, and a tab needs one file. ${way}`;
}

const stem = (path: string): string => path.replace(/^.*\/|\.gguf$/gi, "");

export const ofFile = (file: File): Offer => ({
  name: stem(file.name),
  source: file.name,
  bytes: file.size,
  parts: file,
});

/** The models that `railmask export-site --model` put on this site. */
export async function ofSite(): Promise<Offer[]> {
  return ((await (await request("site.json")).json()) as { models?: Offer[] }).models ?? [];
}

/** The GGUF files, smallest first, of `owner/name`, of `owner/name:QUANT`, or of an address on the Hub. */
export async function ofHub(typed: string): Promise<Offer[]> {
  const name = typed.trim().replace(/^(https?:\/\/)?(huggingface\.co|hf\.co)\/|[?#].*$/g, "");
  const form = /^(\w[\w.-]*\/\w[\w.-]*)(?:[:/](?:(?:blob|resolve|tree)\/main\/?)?(.*))?$/;
  const [, repository, wanted = ""] = form.exec(name) ?? [];
  if (!repository) throw new Error("A model's name on the Hub has the form owner/name.");
  const reply = await fetch(`${HUB}/api/models/${repository}/tree/main?recursive=true`, ANONYMOUS).catch(() => {
    throw new Error("The Hub cannot be reached.");
  });
  if ([401, 403, 404].includes(reply.status)) throw new Error(`The Hub has no public model ${repository}.`);
  if (!reply.ok) throw new Error(`The Hub answered ${reply.status}.`);
  const files = ((await reply.json()) as { path: string; size: number }[]).filter(
    ({ path }) => /\.gguf$/i.test(path) && !/mmproj/i.test(path) && path.toLowerCase().includes(wanted.toLowerCase()),
  );
  if (files.length === 0) {
    throw new Error(`${name} has no GGUF file. “railmask pull” converts some models, and prints the file to open.`);
  }
  return files
    .sort((a, b) => a.size - b.size)
    .map(({ path, size }) => ({
      name: stem(path),
      source: `${HUB}/${repository}/resolve/main/${path}`,
      bytes: size,
      parts: [`${HUB}/${repository}/resolve/main/${path.split("/").map(encodeURIComponent).join("/")}`],
    }));
}

/** The page's address may hold a prompt, and the browser keeps the model by other means than its cache. */
const ANONYMOUS: RequestInit = { referrerPolicy: "no-referrer", cache: "no-store" };

/** The model's file. `progress` gets the bytes that have arrived. */
export async function fetchFile(offer: Offer, signal: AbortSignal, progress: (bytes: number) => void): Promise<Blob> {
  if (offer.parts instanceof File) return offer.parts;
  let file = new Blob();
  for (const part of offer.parts) {
    const reply = await fetch(part, { ...ANONYMOUS, signal });
    if (!reply.ok || !reply.body) throw new Error(`the server answered ${reply.status}`);
    const before = file.size;
    const seen = (bytes: number): void => {
      if (before + bytes > offer.bytes) throw new Error(`it is larger than the ${megabytes(offer.bytes)} announced`);
      progress(before + bytes);
    };
    file = new Blob([file, await gather(reply.body, seen)]);
  }
  if (file.size < offer.bytes) throw new Error(`only ${file.size} of its ${offer.bytes} bytes arrived`);
  return file;
}
