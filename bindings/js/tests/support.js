// What the tests share: a tokenizer of single bytes, and the manual's examples.

import { readFileSync } from "node:fs";

export const END = 256;
export const OTHER_END = 257;
export const SIZE = 258;

/** Byte-level BPE writes the bytes that are not printable as the characters from U+0100 on. */
let unprintable = 0x100;
const isPrintable = (byte) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
const spell = (byte) => String.fromCharCode(isPrintable(byte) ? byte : unprintable++);

export const tokenizerJson = {
  model: {
    type: "BPE",
    vocab: Object.fromEntries(Array.from({ length: 256 }, (_, byte) => [spell(byte), byte])),
    merges: [],
  },
  decoder: { type: "ByteLevel" },
  added_tokens: [
    { id: END, content: "<|im_end|>", special: true },
    { id: OTHER_END, content: "<|endoftext|>", special: true },
  ],
};

export const WORD = { type: "object", properties: { word: { type: "string", maxLength: 5 } }, required: ["word"] };

export const bytes = (text) => [...new TextEncoder().encode(text)];

/** A model that wants `z` for ever, and else prefers high ids. */
export const stubborn = () => Float32Array.from({ length: SIZE }, (_, token) => (token === 122 ? 999 : token));

export const greedy = (logits) => logits.indexOf(Math.max(...logits));

/** The manual's example that has these words. */
export function example(words) {
  const manual = readFileSync(new URL("../../../docs/javascript.md", import.meta.url), "utf8");
  return Array.from(manual.matchAll(/^```js\n(.*?)^```$/gms), ([, code]) => code).find((code) => code.includes(words));
}
