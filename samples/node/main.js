// Awaits runs as it would any Promise: node main.js ADDON. addon.c makes them.
'use strict';
const assert = require('node:assert/strict');
const path = require('node:path');

const { roots } = require(path.resolve(process.argv[2]));

async function main() {
  const squares = Float64Array.from({ length: 1 << 20 }, (_, i) => i * i);
  let turns = 0;
  let next = setImmediate(function count() {
    turns++;
    next = setImmediate(count);
  });
  const [good, bad] = await Promise.allSettled([roots(squares), roots(Float64Array.of(4, -9))]);
  clearImmediate(next);

  assert.ifError(good.reason);
  assert.deepEqual(good.value, squares.map(Math.sqrt));
  console.log(`${good.value.length} roots are right, and the loop turned ${turns} times meanwhile`);
  assert.equal(bad.status, 'rejected');
  console.log(`a run beside it was rejected: ${bad.reason.message}`);

  // Only the run keeps Node alive here. After it nothing does, so there is nothing to close.
  const last = await roots(await roots(Float64Array.of(16, 81)));
  assert.deepEqual(last, Float64Array.of(2, 3));
  console.log(`the fourth roots of 16 and 81 are ${last.join(' and ')}`);
}

main();
