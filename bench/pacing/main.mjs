// `make bench-pacing`: Ritmo and the peers on the referee. ../README.md lists the options.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { choose, count, list, options } from '../lib/options.mjs'
import { readResults, saveResult } from '../lib/results.mjs'
import { range, target } from '../lib/rig.mjs'
import { chart } from './chart.mjs'
import { run } from './run.mjs'
import { compared, contenders, scenarios } from './scenarios.mjs'
import { comparison, table } from './table.mjs'

const args = options({ contenders: '', seeds: '1,2,3', 'peer-seeds': '', jobs: '7', horizon: '', missing: false, out: join(target, 'bench') })
const file = join(args.out, 'pacing.json')
const saved = readResults(file)

const queue = choose(list(args.contenders), contenders)
  .flatMap((contender) => choose(args.names, scenarios).map((scenario) => ({ contender, scenario })))
  .filter(({ contender, scenario }) => contender === 'ritmo' || scenario in compared)
  .flatMap((it) => list((it.contender !== 'ritmo' && args['peer-seeds']) || args.seeds).map((seed) => ({ ...it, seed: count(seed) })))
  .map((it) => ({ ...it, key: `${it.scenario} ${it.contender} ${it.seed}` }))
  .filter(({ key }) => !(args.missing && key in saved))
  // The long runs go first, so that all jobs end at about the same time.
  .sort((a, b) => scenarios[b.scenario].horizon - scenarios[a.scenario].horizon)

let turn = Promise.resolve()
function inTurn(start) {
  const started = turn.then(start)
  turn = started.catch(() => {})
  return started
}

async function work() {
  for (let next; (next = queue.shift()); ) {
    const { key, ...names } = next
    const scenario = { ...scenarios[names.scenario], ...(args.horizon && { horizon: count(args.horizon) }) }
    try {
      const result = await run(scenario, names.contender, names.seed, inTurn)
      saveResult(file, key, { ...names, ...result })
      console.error(`${key}: ${result.budget_used_pct} / ${result.throttled_per_1000}`)
    } catch (error) {
      saveResult(file, key, undefined)
      console.error(`${key} failed: ${error.message}`)
      process.exitCode = 1
    }
  }
}

console.error(`${queue.length} runs, ${args.jobs} at a time`)
await Promise.all(range(count(args.jobs)).map(work))
const results = Object.values(readResults(file))
writeFileSync(join(args.out, 'pacing.md'), table(results))
writeFileSync(join(args.out, 'pacing.svg'), chart(comparison(results)))
console.log(table(results))
console.error(`pacing.md and pacing.svg are in ${args.out}`)
