// Cuts a name that does not fit, so that it keeps what tells it from the names around it.

/** @typedef {[start: number, end: number]} Part A stretch of a name. */

const GAP = "…";
/** Only the first few parts of a name may be cut, and not below this length. Others are whole or left out. */
const PARTS_CUT = 2;
const SHORTEST_PIECE = 4;
/** A name keeps at most this many places in which others differ from it. */
const MOST_DIFFERENCES = 5;
const WORD = /[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g;

/**
 * @param {string} name
 * @param {number} length In characters.
 * @param {string[]} rivals Names that the result must not be mistaken for.
 * @param {(name: string) => Part[]} partsOf What to keep, the most telling first.
 * @returns {string}
 */
export function shortened(name, length, rivals = [], partsOf = partsOfFunction) {
  if (name.length <= length) return name;
  const parts = partsOf(name);
  /** @type {number[]} */
  const differences = [];
  for (;;) {
    // The differences share the room with the first part, and with a gap each.
    const share = Math.max(1, Math.floor(length / (differences.length + 1)) - 1);
    const text = keeping(name, length, differences.map((at) => wordAround(name, at, share)), parts);
    const pieces = text.split(GAP);
    const twins = rivals.filter((rival) => rival !== name && couldBe(pieces, rival));
    // The place where the most similar name differs tells most.
    const places = twins.map((twin) => [firstDifference(name, twin), lastDifference(name, twin)]);
    places.sort((a, b) => b[0] - b[1] - (a[0] - a[1]));
    const next = places.flat().find((at) => !differences.includes(at));
    if (next === undefined || differences.length === MOST_DIFFERENCES) return text;
    differences.push(next);
  }
}

/**
 * @param {string} name
 * @returns {Part[]} Its own name, its scopes from the innermost, and then its arguments.
 */
function partsOfFunction(name) {
  const starts = [0];
  let [depth, ownEnd] = [0, name.length];
  for (let at = 0; at < name.length; at++) {
    if ("<([{".includes(name[at]) && depth++ === 0 && at > starts[starts.length - 1]) ownEnd = Math.min(ownEnd, at);
    if (">)]}".includes(name[at]) && depth > 0) depth--;
    if (depth === 0 && name.startsWith("::", at)) {
      starts.push(at + 2);
      ownEnd = name.length;
    }
  }
  const scopes = starts.slice(1).map((end, at) => /** @type {Part} */ ([starts[at], end]));
  return [[starts[starts.length - 1], ownEnd], ...scopes.reverse(), [ownEnd, name.length]];
}

/**
 * @param {string} command
 * @returns {Part[]} The program's name with the arguments, and then its folder.
 */
export function partsOfCommand(command) {
  const start = command.split(" ")[0].lastIndexOf("/") + 1;
  return [[start, command.length], [0, start]];
}

/**
 * @param {string} label Of a thread or process.
 * @returns {Part[]} Its id, and then its name.
 */
export function partsOfThread(label) {
  const id = /\(\d+\)/.exec(label) ?? /\d+/.exec(label);
  return id ? [[id.index, id.index + id[0].length], [0, label.length]] : [[0, label.length]];
}

/**
 * @param {string} name
 * @param {number} length
 * @param {Part[]} differences
 * @param {Part[]} parts
 * @returns {string} The differences, and as much of the parts as then fits.
 */
function keeping(name, length, differences, parts) {
  const kept = new Uint8Array(name.length);
  let used = GAP.length;
  /** @param {Part} part @returns {boolean} Whether all of it fits. */
  const keep = ([start, end]) => {
    for (let at = start; at < end; at++) {
      if (kept[at]) continue;
      // Keeping a character splits its gap in two, narrows it, or takes its place.
      const cost = Number(kept[at - 1] === 0) + Number(kept[at + 1] === 0);
      if (used + cost > length) return false;
      used += cost;
      kept[at] = 1;
    }
    return true;
  };
  differences.forEach(keep);
  for (const [place, part] of parts.entries()) {
    const needed = Math.min(part[1] - part[0], place < PARTS_CUT ? SHORTEST_PIECE : Infinity);
    const hasAny = used > GAP.length;
    if ((hasAny && length - used < needed) || !keep(part)) break;
  }
  return Array.from(kept, (isKept, at) => (isKept ? name[at] : kept[at - 1] === 0 ? "" : GAP)).join("");
}

/**
 * @param {string[]} pieces Of a name that was cut. There are at least two.
 * @param {string} name
 * @returns {boolean} Whether they could be pieces of this one.
 */
function couldBe(pieces, name) {
  const [first, last] = [pieces[0], pieces[pieces.length - 1]];
  if (!name.startsWith(first) || !name.endsWith(last)) return false;
  let at = first.length;
  for (const piece of pieces.slice(1, -1)) {
    at = name.indexOf(piece, at);
    if (at < 0) return false;
    at += piece.length;
  }
  return at <= name.length - last.length;
}

/**
 * @param {string} name
 * @param {string} other
 * @returns {number} A place in `name`.
 */
function firstDifference(name, other) {
  let at = 0;
  while (at < name.length - 1 && name[at] === other[at]) at++;
  return at;
}

/**
 * @param {string} name
 * @param {string} other
 * @returns {number} A place in `name`.
 */
function lastDifference(name, other) {
  let at = name.length - 1;
  while (at > 0 && name[at] === other[at + other.length - name.length]) at--;
  return at;
}

/**
 * @param {string} name
 * @param {number} at
 * @param {number} most
 * @returns {Part} The word there and the punctuation around it, in at most `most` characters.
 */
function wordAround(name, at, most) {
  const words = Array.from(name.matchAll(WORD), ({ index, 0: word }) => [index, index + word.length]);
  const before = words.filter(([, end]) => end <= at).at(-1)?.[1] ?? 0;
  const after = words.find(([start]) => start > at)?.[0] ?? name.length;
  const start = Math.max(before, Math.min(at, after - most), at - Math.floor(most / 2));
  return after - before <= most ? [before, after] : [start, Math.min(after, start + most)];
}
