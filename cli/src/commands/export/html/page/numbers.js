// Numbers as people read them.

const GROUPED = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {[string, number][]} */
const TIME_UNITS = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]];

/**
 * @param {number} nanoseconds
 * @returns {string}
 */
export function duration(nanoseconds) {
  if (nanoseconds === 0) return "0";
  // From 0.9995 up, the smaller unit would round to 1000.
  const [unit, size] = TIME_UNITS.find(([, size]) => nanoseconds >= size * 0.9995) ?? ["ns", 1];
  const value = nanoseconds / size;
  const decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${unit}`;
}

/**
 * @param {number} part
 * @param {number} whole
 * @returns {string}
 */
export function percent(part, whole) {
  if (part === 0 || whole === 0) return "0%";
  const share = (100 * part) / whole;
  if (share < 0.05) return "<0.1%";
  return share >= 99.95 ? "100%" : `${share.toFixed(1)}%`;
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
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}
