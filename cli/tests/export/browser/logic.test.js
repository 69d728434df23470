// The parts of the page that need no browser, against the command's rounding and a plain list of stacks.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Figures } from "../../../src/commands/export/html/page/figures.js";
import { duration, percent, sampledTime } from "../../../src/commands/export/html/page/numbers.js";
import { Profile } from "../../../src/commands/export/html/page/profile.js";
import { isCounted, scopeOf } from "../../../src/commands/export/html/page/scope.js";
import { shortened } from "../../../src/commands/export/html/page/shorten.js";
import { FOLD, buildTree, columnFrame, timeThrough } from "../../../src/commands/export/html/page/stack-tree.js";

test("numbers are rounded as in a report", () => {
  for (const [nanoseconds, length, seconds, share] of JSON.parse(readFileSync("numbers.json", "utf8"))) {
    const coarse = seconds.startsWith("0.") ? `${Number(seconds.slice(2))} ms` : `${seconds} s`;
    const time = /[nµ]s/.test(length) ? length : coarse;
    assert.deepEqual([duration(nanoseconds), sampledTime(nanoseconds), percent(nanoseconds % 2001, 2000)], [length, time, share]);
  }
});

/** @returns {{ frames: number[], time: number }[]} What the graph should show, worked out stack by stack. */
function plainStacks(figures, { bottomUp, focus, split }, folded) {
  const { samples, threads } = figures.profile;
  const counted = Array.from(samples.node.keys()).filter((sample) => isCounted(figures.profile, figures.scope, sample));
  return counted.flatMap((sample) => {
    let frames = figures.pathTo(samples.node[sample]);
    if (!bottomUp) frames.reverse();
    if (focus !== null && !frames.includes(focus)) return [];
    if (focus !== null) frames = frames.slice(frames.indexOf(focus));
    if (folded.length > 0 && folded.every((id, depth) => frames[depth] === id)) frames.splice(0, folded.length, FOLD);
    const thread = samples.thread[sample];
    if (split) frames.unshift(columnFrame(split === "threads" ? thread : threads[thread].process));
    return { frames, time: figures.scope.times[sample] };
  });
}

const sum = (stacks) => stacks.reduce((all, { time }) => all + time, 0);

function assertShows(node, stacks) {
  assert.equal(node.time, sum(stacks));
  const ids = new Set(stacks.flatMap(({ frames }) => frames[node.depth] ?? []));
  assert.deepEqual(node.children.map(({ id }) => id).sort(), Array.from(ids).sort());
  for (const child of node.children) assertShows(child, stacks.filter(({ frames }) => frames[node.depth] === child.id));
}

for (const name of ["job", "deep"]) {
  test(`every shape of the flame graph of ${name} has the time of its stacks`, () => {
    const profile = new Profile(JSON.parse(/application\/json">([^<]*)/.exec(readFileSync(`${name}.html`, "utf8"))[1]));
    const figures = new Figures(profile, scopeOf(profile, { metric: "wall" }, new Map()));
    const matches = Uint8Array.from([...profile.functions, ...profile.waits], (frame) => /part2|lock|left/.test(frame.name));
    const foci = [null, ...profile.functions.slice(0, 8).map(({ id }) => id)];
    const shapes = foci.flatMap((focus) => [false, true].flatMap((bottomUp) => ["", "threads", "processes"].map((split) => ({ focus, bottomUp, split }))));
    for (const shape of shapes) {
      const { root, folded } = buildTree(figures, { ...shape, foldsTrunk: true });
      assert.equal(folded.length > 0, name === "deep" && shape.focus === null && !shape.bottomUp);
      const stacks = plainStacks(figures, shape, folded);
      assertShows(root, stacks);
      let matching = stacks.filter(({ frames }) => frames.some((id) => matches[id]));
      for (let node = root; node && node.depth < 4; node = node.children[0]) {
        matching = matching.filter(({ frames }) => node === root || frames[node.depth - 1] === node.id);
        assert.equal(timeThrough(figures, shape, matches, node, folded), sum(matching));
      }
    }
  });
}

test("names that are cut fit, and stay apart", () => {
  let seed = 1;
  const pick = (...choices) => choices[(seed = (seed * 48271) % 2147483647) % choices.length];
  const name = () => {
    const type = `${pick("double", "float", "std::complex<double>")}, ${pick(100, 101)}`;
    const method = `${pick("advance", "advance_all", "advance_all_particles_at_once")}${pick("", "2")}`;
    return `${pick("company", "compact")}::physics::detail::VeryLongParticle${pick("Integrator", "Interpolator")}<${type}>::${method}`;
  };
  const long = "compress_block_with_lazy_matching";
  const family = [long, `${long}_sse_${long}`, `${long}_avx_${long}`];
  assert.deepEqual(family.map((it) => shortened(it, 20, family)), ["compress_block_w…ing", "compress_bloc…_sse_…", "compress_bloc…_avx_…"]);
  for (let round = 0; round < 200; round++) {
    const names = Array.from(new Set(Array.from({ length: 12 }, name)));
    const length = pick(24, 30, 40, 60);
    const shown = names.map((it) => shortened(it, length, names));
    assert.ok(shown.every((it) => it.length <= length) && new Set(shown).size === names.length, shown.join("\n"));
  }
});
