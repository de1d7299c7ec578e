// `make bench-pacing`: Ritmo and the peers on the referee. ../README.md lists the options.
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { choose, count, list, options } from '../lib/options.mjs'
import { readResults, saveResult } from '../lib/results.mjs'
import { range, target } from '../lib/rig.mjs'
import { chart } from './chart.mjs'
import { wasDisturbed, whenThereIsRoom } from './room.mjs'
import { run, secondsOf } from './run.mjs'
import { compared, contenders, scenarios } from './scenarios.mjs'
import { comparison, table } from './table.mjs'

const args = options({
  contenders: 'ritmo,bottleneck-margin,bullmq-margin', seeds: '1,2,3', jobs: '20', horizon: '',
  missing: false, afresh: false, disturbed: false, out: join(target, 'bench'), peers: '',
})
const files = { ours: join(args.out, 'pacing.json'), peers: args.peers || join(args.out, 'pacing-peers.json') }

/** The run that fills a cell, unless there is none or a kept result will do. */
function plan(contender, chosen, seed) {
  const ours = contender === 'ritmo'
  if (!ours && !(chosen in compared)) return []
  const name = (!ours && compared[chosen].peersAs) || chosen
  const scenario = { ...scenarios[name], ...(args.horizon && { horizon: count(args.horizon) }) }
  const [key, file] = [`${name} ${contender} ${seed}`, ours ? files.ours : files.peers]
  const saved = readResults(file)[key]
  const kept = saved?.horizon === scenario.horizon && !(args.disturbed && wasDisturbed(saved))
  return kept && (ours ? args.missing : !args.afresh) ? [] : [[key, { key, file, name, scenario, contender, seed }]]
}

const planned = choose(list(args.contenders), contenders).flatMap((contender) =>
  choose(args.names, scenarios).flatMap((name) => list(args.seeds).flatMap((seed) => plan(contender, name, count(seed)))))
// The long runs go first, so that all end at about the same time. A row's seeds meet different neighbours.
const queue = [...new Map(planned).values()].sort((a, b) => secondsOf(b.scenario) - secondsOf(a.scenario) || a.seed - b.seed)

async function work() {
  while (queue.length > 0) {
    const { key, file, name, scenario, contender, seed } = queue.shift()
    try {
      const result = await whenThereIsRoom((started) => run(scenario, contender, seed, started))
      saveResult(file, key, { scenario: name, contender, seed, ...result })
      console.error(`${key}: ${result.budget_used_pct} / ${result.throttled_per_1000}, with ${result.core_wait_ms} ms of waiting for a core`)
    } catch (error) {
      saveResult(file, key, undefined)
      console.error(`${key} failed: ${error.message}`)
      process.exitCode = 1
    }
  }
}

console.error(`${queue.length} runs, up to ${args.jobs} at a time`)
await Promise.all(range(count(args.jobs)).map(work))
const results = Object.values({ ...readResults(files.ours), ...readResults(files.peers) })
mkdirSync(args.out, { recursive: true })
writeFileSync(join(args.out, 'pacing.md'), table(results))
writeFileSync(join(args.out, 'pacing.svg'), chart(comparison(results)))
console.log(table(results))
console.error(`It took ${Math.round(process.uptime())} s. pacing.md and pacing.svg are in ${args.out}`)
