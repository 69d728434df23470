// The names by which the address refers to functions. They must outlast a new export, in which
// functions may be missing, or be named with more or less detail.

/** @import { Func } from "./profile.js" */

export class Names {
  #functions;

  /** @param {Func[]} functions Sorted by name. */
  constructor(functions) {
    this.#functions = functions;
  }

  /**
   * @param {Func} func
   * @returns {string} Its label, unless that is only good for this export.
   */
  keyOf(func) {
    // A number, as in `push #2`, is not there under --full-names.
    const name = / #\d+$/.test(func.name) ? (func.fullName ?? func.name) : func.name;
    return name + func.label.slice(func.name.length);
  }

  /**
   * @param {string} key
   * @returns {Func[]} All that it could mean, those of the program first.
   */
  find(key) {
    const [, name, module] = /^(.*) \[([^[\]]*|\[.*\])\]$/.exec(key) ?? [];
    const readings = [{ name: key, module: "" }];
    if (name) readings.push({ name, module });
    for (const matcherFor of [exactly, byAlias, roughly]) {
      for (const { name, module } of readings) {
        const matches = matcherFor(name);
        const found = this.#functions.filter((func) => (module === "" || func.module === module) && matches(func));
        if (found.length > 0) return found.sort((a, b) => Number(b.origin === "program") - Number(a.origin === "program"));
      }
    }
    // Some tools write a space as `+`.
    return key.includes("+") ? this.find(key.replaceAll("+", " ")) : [];
  }
}

/** @typedef {(name: string) => (func: Func) => boolean} MatcherFor */

/** @type {MatcherFor} */
const exactly = (name) => (func) => func.name === name || func.fullName === name;

/** @type {MatcherFor} */
const byAlias = (name) => (func) => func.aliases.includes(name);

/**
 * For a name that --full-names or --no-fold has changed. Two functions that differ only in their
 * details, such as overloads, are not taken for each other.
 * @type {MatcherFor}
 */
const roughly = (name) => {
  const bare = bareName(name);
  const hint = /\w*$/.exec(bare)?.[0] ?? "";
  const unfolded = withoutCloneSuffix(name);
  /** @param {string} other */
  const isAlike = (other) => other.includes(hint) && bareName(other) === bare && isSubsequence(unfolded, other);
  return (func) => isAlike(func.fullName ?? func.name) || func.aliases.some(isAlike);
};

/**
 * @param {string} name
 * @returns {string}
 */
function withoutCloneSuffix(name) {
  return name.replace(/ \[clone [^\]]*\]|(\.(part|isra|constprop|cold|lto_priv|llvm)(\.\d+)?)+/g, "");
}

/**
 * @param {string} name
 * @returns {string} Without parameters, template arguments, a return type or a clone's suffix.
 */
function bareName(name) {
  let [bare, before] = [withoutCloneSuffix(name), ""];
  while (bare !== before) [before, bare] = [bare, bare.replace(/(?<!operator<?)<[^<>]*>|(?<!operator)\([^()]*\)|\[abi:\w+\]/g, "")];
  return bare.replace(/( const| volatile| &&?| #\d+| )+$/, "").replace(/^.*(?<!operator) /, "");
}

/**
 * @param {string} short
 * @param {string} long
 * @returns {boolean} Whether leaving characters out of `long` can give `short`.
 */
function isSubsequence(short, long) {
  let found = 0;
  for (let at = 0; at < long.length; at++) if (long[at] === short[found]) found++;
  return found >= short.length;
}
