// Reads the long lists of numbers that digits.rs writes.

/** A number's lowest digit comes first. */
const DIGIT_BASE = 31;
/** The character for 0 at the end of a number, and that for 0 where more of the number follows. */
const LAST_DIGIT_ZERO = 93;
const INNER_DIGIT_ZERO = 61;

/**
 * @param {string} text
 * @returns {Float64Array}
 */
export function readNumbers(text) {
  const numbers = new Float64Array(text.length);
  let [count, value, scale] = [0, 0, 1];
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code < LAST_DIGIT_ZERO) {
      value += (code - INNER_DIGIT_ZERO) * scale;
      scale *= DIGIT_BASE;
    } else {
      numbers[count++] = value + (code - LAST_DIGIT_ZERO) * scale;
      value = 0;
      scale = 1;
    }
  }
  return numbers.subarray(0, count);
}

/**
 * @param {string} text
 * @returns {Int32Array} For numbers that are indices.
 */
export function readIndices(text) {
  return new Int32Array(readNumbers(text));
}

/**
 * @param {string} text Each number is the distance from the index before.
 * @returns {Int32Array}
 */
export function readAscending(text) {
  const indices = readIndices(text);
  for (let at = 1; at < indices.length; at++) indices[at] += indices[at - 1];
  return indices;
}

/**
 * @param {number} start
 * @param {number} end
 * @param {(index: number) => boolean} isBefore True up to some index, and false from there on.
 * @returns {number} That index.
 */
export function bisect(start, end, isBefore) {
  while (start < end) {
    const middle = (start + end) >>> 1;
    if (isBefore(middle)) start = middle + 1;
    else end = middle;
  }
  return start;
}
