// The profile that packed.rs embeds, unpacked. Times are nanoseconds, and a function is its index.

/**
 * @typedef {object} Func
 * @property {number} id
 * @property {string} name
 * @property {string | null} fullName Where it says more than the name.
 * @property {string} module
 * @property {Origin} origin
 * @property {number} self
 * @property {number} total
 * @property {number | null} calls
 * @property {number | null} perCall Total time for each call from outside it.
 * @property {Mark[]} marks
 * @property {string | null} file
 * @property {number} line
 * @property {Edge[]} callers
 * @property {Edge[]} callees
 * @property {Line[]} lines
 */

/** @typedef {"program" | "library" | "other"} Origin */
/** @typedef {{ label: string, meaning: string }} Mark */
/** @typedef {{ caller: Func, callee: Func, calls: number | null, time: number, through: Func | null }} Edge */
/** @typedef {{ path: string, edited: boolean }} SourceFile */
/** @typedef {{ file: SourceFile, number: number, self: number, total: number, calls: number | null, text: string | null }} Line */
/** @typedef {{ frames: number[], thread: number, time: number }} Stack Outermost frame first. */

/**
 * The embedded JSON. Long lists have rows, not objects, which halves their size.
 * @typedef {object} Packed
 * @property {string} command
 * @property {string} origin
 * @property {[label: string, value: number, isTime: boolean][]} facts
 * @property {number} profiler The share of the CPU time that the profiler took.
 * @property {string[]} notes
 * @property {boolean} estimated Whether callers' shares come from call counts, not from stacks.
 * @property {number} total
 * @property {[name: string, origin: Origin][]} modules
 * @property {[path: string, edited: boolean][]} files
 * @property {[name: string, time: number][]} threads
 * @property {[name: string, fullName: string | null, module: number, self: number, total: number,
 *   calls: number | null, perCall: number | null, marks: number, file: number | null, line: number][]} functions
 * @property {[caller: number, callee: number, calls: number | null, time: number,
 *   through: number | null][]} edges
 * @property {[thread: number, time: number, shared: number, rest: number[]][]} stacks
 *   Each starts with `shared` frames of the one before it.
 * @property {[func: number, file: number, number: number, self: number, total: number,
 *   calls: number | null, text: string | null][]} lines
 */

/** @type {Mark[]} */
const MARKS = [
  { label: "inlined", meaning: "Inlined copies have time, but their calls are not counted." },
  { label: "tail call", meaning: "It ends in a jump, and the time after that is missing from its total." },
];

export class Profile {
  /** @type {Map<number, Edge>} */
  #edges = new Map();

  /** @param {Packed} packed */
  constructor(packed) {
    this.total = packed.total;
    this.estimated = packed.estimated;
    this.threads = packed.threads.map(([name, time]) => ({ name, time }));
    this.functions = unpackFunctions(packed);
    this.stacks = unpackStacks(packed);
    for (const [from, to, calls, time, via] of packed.edges) {
      const through = via === null ? null : this.functions[via];
      const edge = { caller: this.functions[from], callee: this.functions[to], calls, time, through };
      edge.caller.callees.push(edge);
      edge.callee.callers.push(edge);
      this.#edges.set(from * this.functions.length + to, edge);
    }
    const files = packed.files.map(([path, edited]) => ({ path, edited }));
    for (const [id, file, number, self, total, calls, text] of packed.lines) {
      this.functions[id].lines.push({ file: files[file], number, self, total, calls, text });
    }
  }

  /**
   * @param {number} caller
   * @param {number} callee
   * @returns {number | null}
   */
  callsBetween(caller, callee) {
    return this.#edges.get(caller * this.functions.length + callee)?.calls ?? null;
  }
}

/**
 * @param {Packed} packed
 * @returns {Func[]}
 */
function unpackFunctions(packed) {
  return packed.functions.map(([name, fullName, module, self, total, calls, perCall, marks, file, line], id) => ({
    id,
    name,
    fullName,
    module: packed.modules[module][0],
    origin: packed.modules[module][1],
    self,
    total,
    calls,
    perCall,
    marks: MARKS.filter((_, bit) => marks & (1 << bit)),
    file: file === null ? null : packed.files[file][0],
    line,
    callers: [],
    callees: [],
    lines: [],
  }));
}

/**
 * @param {Packed} packed
 * @returns {Stack[]}
 */
function unpackStacks(packed) {
  /** @type {number[]} */
  let frames = [];
  return packed.stacks.map(([thread, time, shared, rest]) => {
    frames = frames.slice(0, shared).concat(rest);
    return { frames, thread, time };
  });
}
