// Numbers as people read them. They are rounded as text/units.rs rounds those of a report.

const GROUPED = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {[string, number][]} */
const TIME_UNITS = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]];

/**
 * Three significant digits, for the heading and for time per call.
 * @param {number} nanoseconds
 * @returns {string}
 */
export function duration(nanoseconds) {
  if (nanoseconds === 0) return "0 s";
  // From 0.9995 up, the smaller unit would round to 1000.
  const [unit, size] = TIME_UNITS.find(([, size]) => nanoseconds >= size * 0.9995) ?? ["ns", 1];
  const value = nanoseconds / size;
  return `${roundedToEven(value, value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${unit}`;
}

/**
 * As `toFixed`, except that an exact half goes to the even digit, as it does in Rust.
 * @param {number} value
 * @param {number} decimals
 * @returns {string}
 */
function roundedToEven(value, decimals) {
  const isHalf = (value * 2 ** (decimals + 1)) % 2 === 1;
  const scale = 10 ** decimals;
  return (isHalf ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(decimals);
}

/**
 * A sampled time, to the millisecond, as in a report's columns of seconds. A shorter one is finer.
 * @param {number} nanoseconds
 * @returns {string} For example "535 ms", "2.318 s" or "250 µs".
 */
export function sampledTime(nanoseconds) {
  if (nanoseconds > 0 && nanoseconds < 999_500) return duration(nanoseconds);
  const milliseconds = Math.round(nanoseconds / 1e6);
  return milliseconds < 1000 ? `${milliseconds} ms` : `${(milliseconds / 1000).toFixed(3)} s`;
}

/**
 * @param {number} part
 * @param {number} whole
 * @returns {string} For example "45.0%".
 */
export function percent(part, whole) {
  return `${(Math.round((part / Math.max(whole, 1)) * 1000) / 10).toFixed(1)}%`;
}

/**
 * @param {number} count
 * @returns {string} For example "1,234,567".
 */
export function grouped(count) {
  return GROUPED.format(count);
}

/**
 * @param {number} count
 * @returns {string} For example "1.23M".
 */
export function compact(count) {
  return COMPACT.format(count);
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string}
 */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}
