// The download form of the WebAssembly module: its bytes, dealt into one stream for each kind of operand.
//
// Opcodes, locals, offsets and constants each have statistics of their own, so Brotli makes the streams about 80 KB
// smaller than the module. They travel as the custom sections of a module that has nothing else.

/** The name of each stream's section. The first stream holds the module's length, then its code's start and end. */
export const SECTION_NAME = "stream";

const [BOUNDS, DATA, OPCODE, SIZE, LABEL, CALLEE, LOCAL, OFFSET, CONSTANT] = [0, 1, 2, 3, 4, 5, 6, 7, 8];
const [WRITTEN_LOCAL, LONG_CONSTANT, OFFSET_REST, DECLARATION, RAW_CONSTANT] = [9, 10, 11, 12, 13];

/**
 * Reads a module from start to end. `move` takes the next byte to or from a stream, and returns it.
 *
 * Splitting and joining make the same walk, so a rare instruction that it misreads costs only compression.
 * @param {Uint32Array} bounds
 * @param {(stream: number, at: number) => number} move
 */
function walk([length = 0, codeStart = 0, codeEnd = 0], move) {
  let at = 0;
  /** An unsigned LEB128 number, which is cut off at `end`. @type {(stream: number, end: number) => number} */
  const number = (stream, end) => {
    let value = 0;
    for (let shift = 0, byte = 128; byte > 127 && at < end; shift += 7) {
      byte = move(stream === OFFSET && shift > 0 ? OFFSET_REST : stream, at++);
      value |= (byte & 127) << shift;
    }
    return value;
  };

  while (at < codeStart) move(DATA, at++);
  number(SIZE, codeEnd);
  while (at < codeEnd) {
    const size = number(SIZE, codeEnd);
    const end = at + size;
    for (let locals = 2 * number(DECLARATION, end); locals > 0; locals--) number(DECLARATION, end);
    while (at < end) {
      const opcode = move(OPCODE, at++);
      const simd = opcode === 0xfd ? number(OPCODE, end) : Infinity;
      if (opcode >= 0x20 && opcode <= 0x22) number(opcode === 0x20 ? LOCAL : WRITTEN_LOCAL, end);
      else if (opcode === 0x41 || opcode === 0x42) number(opcode === 0x41 ? CONSTANT : LONG_CONSTANT, end);
      else if (opcode === 0x10) number(CALLEE, end);
      else if (opcode === 0x0c || opcode === 0x0d) number(LABEL, end);
      else if (opcode === 0x0e) for (let left = number(LABEL, end); left >= 0 && at < end; left--) number(LABEL, end);
      else if ((opcode >= 0x28 && opcode <= 0x3e) || simd <= 11) {
        // A load or a store, with its alignment.
        number(OPCODE, end);
        number(OFFSET, end);
      } else if (simd <= 13 || opcode === 0x44) {
        // A vector, the lanes of a shuffle, or a double.
        for (let left = opcode === 0x44 ? 8 : 16; left > 0 && at < end; left--) move(RAW_CONSTANT, at++);
      } else if ((opcode >= 0x02 && opcode <= 0x04) || opcode === 0x11 || opcode === 0xfc) number(OPCODE, end);
    }
  }
  while (at < length) move(DATA, at++);
}

/**
 * @param {Uint8Array} module
 * @param {number} codeStart Where the contents of the code section start.
 * @param {number} codeEnd
 */
export function split(module, codeStart, codeEnd) {
  const bounds = Uint32Array.of(module.length, codeStart, codeEnd);
  const streams = Array.from({ length: RAW_CONSTANT + 1 }, () => /** @type {number[]} */ ([]));
  streams[BOUNDS] = [...new Uint8Array(bounds.buffer)];
  walk(bounds, (stream, at) => {
    const byte = module[at] ?? 0;
    streams[stream]?.push(byte);
    return byte;
  });
  return streams.map((stream) => Uint8Array.from(stream));
}

/** @param {ArrayBuffer[]} sections */
export function join(sections) {
  const bounds = new Uint32Array(sections[BOUNDS] ?? new ArrayBuffer(0));
  const [module, taken] = [new Uint8Array(bounds[0] ?? 0), new Uint32Array(sections.length)];
  const streams = sections.map((section) => new Uint8Array(section));
  walk(bounds, (stream, at) => {
    const next = taken[stream] ?? 0;
    taken[stream] = next + 1;
    return (module[at] = streams[stream]?.[next] ?? 0);
  });
  return module;
}
