// The profile that packed.rs embeds, unpacked. It has no sums: figures.js makes those for each
// choice of thread, process and measure. Times are nanoseconds.

import { bisect, readAscending, readIndices, readNumbers } from "./digits.js";
import { Timeline } from "./timeline.js";

/**
 * @typedef {object} Func
 * @property {number} id Functions are numbered in the order of their names.
 * @property {string} name
 * @property {string} label Its name, and its module if it has a namesake: `init [libz.so.1]`.
 * @property {string | null} fullName Where it says more than the name.
 * @property {string[]} aliases The functions that the linker folded into it.
 * @property {string} module
 * @property {Origin} origin
 * @property {boolean} inlined
 * @property {boolean} tailCalls
 * @property {boolean} isSystem Whether `--my-code` would hide it.
 * @property {boolean} hasUncountedRecursion It calls itself, but only all its calls together were counted.
 * @property {string | null} file
 * @property {number} line
 */

/** @typedef {"program" | "library" | "other"} Origin */
/** @typedef {{ id: number, kind: string, target: string, name: string }} Wait Its id follows those of the functions. */
/** @typedef {{ path: string, edited: boolean }} SourceFile */
/** @typedef {{ id: number, file: SourceFile, number: number, text: string | null }} Line */

/**
 * @typedef {object} Process
 * @property {string} id As for `--process`. Empty for the pool of those that are not kept apart.
 * @property {string} label
 * @property {number | null} pid
 * @property {number | null} rank
 * @property {string} host
 * @property {string} command
 * @property {number} count More than 1 only for the pool.
 * @property {number | null} cpu The kernel's figure.
 * @property {[start: number, wall: number, samples: number][]} parts Its files, if a sum knows them.
 * @property {string} sites The call sites that it used, as digits.
 * @property {string} calls How often it used each, as digits.
 */

/**
 * @typedef {object} Thread
 * @property {string} name
 * @property {number | null} tid Null for the sum of many short threads.
 * @property {string} label
 * @property {number} process
 * @property {number} queued
 * @property {boolean} idle Whether it only waited.
 * @property {boolean} inStep Whether its work is in step with the tick, so that samples of it are unfair.
 */

/**
 * What `rgmon report --processes` finds.
 * @typedef {object} Balance
 * @property {number[]} work By process: its time, less that in MPI and that in which it was idle.
 * @property {number[]} mpi
 * @property {number} fewSamples A time below this is a few samples at most.
 * @property {{ title: string, members: number[], outliers: number[], slowest: number | null }[]} sets Like processes.
 * @property {Comparison[]} comparisons
 */

/**
 * @typedef {{ title: string, verdict: string | null, members: number[], functions: number[] | null, isShortLived: boolean }} Comparison
 *   With `functions` null, it is of all that have self time.
 */

/**
 * The whole run, before any filter.
 * @typedef {object} Run
 * @property {string} command
 * @property {string} origin
 * @property {number | null} wall
 * @property {number | null} cpu The kernel's figure.
 * @property {number} sampled CPU time.
 * @property {number} waiting
 * @property {number} samples
 * @property {number} waitSamples
 * @property {boolean} watched Whether waiting was recorded.
 * @property {boolean} estimated Whether callers' shares come from call counts, not from stacks.
 * @property {boolean} libraryCalls Whether calls into libraries were counted.
 * @property {string} fineClock Advice on work that is in step with the tick.
 * @property {string[]} notes
 */

/**
 * The embedded JSON. Long lists have rows, not objects, and the longest have a string of digits
 * for each column. There, an index that may be missing is one more than itself, or 0.
 * @typedef {object} Packed
 * @property {Run} run
 * @property {{ wall: boolean, idle: boolean, dropsStacks: boolean, processesLeftOut: number }} options Those of the export.
 * @property {[name: string, origin: Origin][]} modules
 * @property {[path: string, edited: boolean][]} files
 * @property {Process[]} processes
 * @property {Record<"cpu" | "wall" | "idle", Balance | null>} balances
 * @property {Thread[]} threads
 * @property {[name: string, module: number, marks: number, file: number | null, line: number,
 *   fullName: string | null, aliases: string[]][]} functions
 * @property {[kind: string, target: string][]} waits
 * @property {[func: number, file: number, number: number, text: string | null][]} lines Sorted by function.
 * @property {Record<"depth" | "frame" | "line", string>} tree
 * @property {Record<"node" | "thread" | "kind" | "kernel" | "occupation" | "time", string>} samples
 * @property {Record<"caller" | "callee" | "line" | "through" | "calls", string>} sites
 * @property {import("./timeline.js").PackedTimeline | null} timeline
 */

/** The kinds of sample that may be left out: the profiler's time, and the main wait of a thread that is idle. */
export const PROFILER_SAMPLE = 1;
export const MAIN_WAIT_SAMPLE = 2;

/** Where in the kernel a sample was, if at all. */
export const IN_SYSTEM_CALL = 1;
export const IN_FAULT = 2;

/** A sample's occupation, as in model/occupation.rs. */
export const AT_WORK = 0;
export const IN_MPI = 1;

export class Profile {
  #lines;
  #files;

  /** @param {Packed} packed */
  constructor(packed) {
    this.run = packed.run;
    this.options = packed.options;
    this.processes = packed.processes;
    this.balances = packed.balances;
    this.threads = packed.threads;
    this.functions = unpackFunctions(packed);
    /** @type {Wait[]} */
    this.waits = packed.waits.map(([kind, target], index) => ({
      id: this.functions.length + index,
      kind,
      target,
      name: target ? `[${kind}: ${target}]` : `[${kind}]`,
    }));
    this.tree = unpackTree(packed.tree);
    /** The time of one thread in one stack, which ends at `node`. Sorted by node. */
    this.samples = {
      node: readAscending(packed.samples.node),
      thread: readIndices(packed.samples.thread),
      kind: readIndices(packed.samples.kind),
      kernel: readIndices(packed.samples.kernel),
      occupation: readIndices(packed.samples.occupation),
      /** In the whole run. A scope has the times to show. */
      time: readNumbers(packed.samples.time),
    };
    this.timeline = packed.timeline && new Timeline(packed.timeline);
    /** The counted calls of all processes. Sorted by caller, then callee. */
    this.sites = {
      caller: readOptional(packed.sites.caller),
      callee: readIndices(packed.sites.callee),
      line: readOptional(packed.sites.line),
      through: readOptional(packed.sites.through),
      calls: readNumbers(packed.sites.calls),
    };
    /** Whether any call is known with its caller. */
    this.countsCallers = this.sites.caller.some((caller) => caller >= 0);
    this.#lines = packed.lines;
    this.#files = packed.files.map(([path, edited]) => ({ path, edited }));
  }

  /**
   * @param {number} frame
   * @returns {Wait | undefined} Nothing if the frame is a function.
   */
  wait(frame) {
    return frame < this.functions.length ? undefined : this.waits[frame - this.functions.length];
  }

  /**
   * @param {"processes" | "threads"} dimension
   * @param {number} index
   * @returns {string} A thread's has its process, if there are several.
   */
  labelOf(dimension, index) {
    const { processes, threads } = this;
    if (dimension === "processes") return processes[index].label;
    return processes.length > 1 ? `${threads[index].label} in ${processes[threads[index].process].label}` : threads[index].label;
  }

  /**
   * @param {Func} func
   * @returns {Line[]} Its listing, in order.
   */
  linesOf(func) {
    const [start, end] = [func.id, func.id + 1].map((id) => bisect(0, this.#lines.length, (at) => this.#lines[at][0] < id));
    return this.#lines.slice(start, end).map(([, file, number, text], at) => ({ id: start + at, file: this.#files[file], number, text }));
  }
}

/**
 * @param {string} digits
 * @returns {Int32Array} With -1 where the index is missing.
 */
function readOptional(digits) {
  return readIndices(digits).map((index) => index - 1);
}

/**
 * @param {Packed} packed
 * @returns {Func[]}
 */
function unpackFunctions(packed) {
  /** @param {number} id */
  const hasNamesake = (id) => [-1, 1].some((step) => packed.functions[id + step]?.[0] === packed.functions[id][0]);
  return packed.functions.map(([name, module, marks, file, line, fullName, aliases], id) => ({
    id,
    name,
    label: hasNamesake(id) ? `${name} [${packed.modules[module][0]}]` : name,
    fullName,
    aliases,
    module: packed.modules[module][0],
    origin: packed.modules[module][1],
    inlined: (marks & 1) !== 0,
    tailCalls: (marks & 2) !== 0,
    isSystem: (marks & 4) !== 0,
    hasUncountedRecursion: (marks & 8) !== 0,
    file: file === null ? null : packed.files[file][0],
    line,
  }));
}

/**
 * All stacks, as one tree in preorder: the nodes below `node` are those from there up to
 * `end[node]`. Node 0 is the root, whose frame is -1. A waiting stack ends in its wait's frame.
 * @param {Packed["tree"]} columns
 * @returns {Record<"frame" | "line" | "parent" | "end", Int32Array>}
 */
function unpackTree(columns) {
  const depths = readIndices(columns.depth);
  const [parent, end] = [new Int32Array(depths.length), new Int32Array(depths.length)];
  const path = [0];
  for (let node = 1; node < depths.length; node++) {
    parent[node] = path[depths[node] - 1];
    path[depths[node]] = node;
  }
  for (let node = depths.length - 1; node >= 0; node--) {
    end[node] ||= node + 1;
    end[parent[node]] ||= end[node];
  }
  return { frame: readOptional(columns.frame), line: readOptional(columns.line), parent, end };
}
