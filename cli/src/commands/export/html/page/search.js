// Finds functions and waits by the names that the page shows for them.

/** @import { Profile } from "./profile.js" */

/** A query that starts so is about modules. */
export const MODULE_PREFIX = "module:";

/**
 * @param {Profile} profile
 * @param {string} query
 * @returns {Uint8Array | null} By frame, 1 if it matches. Null if there is nothing to search for.
 */
export function findFrames({ functions, waits }, query) {
  const isAboutModules = query.trim().startsWith(MODULE_PREFIX) && !query.trim().startsWith(`${MODULE_PREFIX}:`);
  const wanted = query.trim().slice(isAboutModules ? MODULE_PREFIX.length : 0).trim();
  if (wanted === "") return null;
  const literal = new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  // A query finds both what it says and what it means as a pattern, so `operator[]` and `^lua_`
  // each do what one would expect.
  const pattern = isUsefulPattern(wanted) ? new RegExp(wanted, "i") : literal;
  /** @param {string} name */
  const isFound = (name) => pattern.test(name) || literal.test(name);
  // Lists do not show parameters and template arguments, so these count only if asked for.
  const wantsDetails = /[(<]/.test(wanted);

  const matches = new Uint8Array(functions.length + waits.length);
  for (const { id, name, fullName, aliases, module } of functions) {
    if (isAboutModules) matches[id] = Number(isFound(module));
    else matches[id] = Number(isFound(name) || aliases.some(isFound) || (wantsDetails && literal.test(fullName ?? "")));
  }
  for (const { id, name } of isAboutModules ? [] : waits) matches[id] = Number(isFound(name));
  return matches;
}

/**
 * @param {string} text
 * @returns {boolean} False for `f(`, which is no pattern, and for `()`, which would find everything.
 */
function isUsefulPattern(text) {
  try {
    return !new RegExp(text).test("");
  } catch {
    return false;
  }
}
