// Finds functions by name or module.

/** @import { Func } from "./profile.js" */

/**
 * A query finds both what it says and what it means as a pattern, so `operator[]` and `^lua_`
 * each do what one would expect.
 * @param {Func[]} functions
 * @param {string} query
 * @returns {Uint8Array | null}
 */
export function findFunctions(functions, query) {
  const wanted = query.trim();
  if (wanted === "") return null;
  const literal = wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const patterns = [new RegExp(literal, "i")];
  if (literal !== wanted && isUsefulPattern(wanted)) patterns.push(new RegExp(wanted, "i"));
  return Uint8Array.from(functions, ({ name, fullName, module }) =>
    Number(patterns.some((found) => found.test(name) || found.test(module) || found.test(fullName ?? ""))),
  );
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
