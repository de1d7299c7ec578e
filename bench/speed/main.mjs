// `make bench`: throughput, scale and timings. ../README.md lists the names and options.
import { execFileSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { availableParallelism, cpus, loadavg, totalmem } from 'node:os'
import { join } from 'node:path'
import { choose, count, options } from '../lib/options.mjs'
import { readResults, saveResult } from '../lib/results.mjs'
import { markdownTable, redisServer, target } from '../lib/rig.mjs'
import { http, status } from './api.mjs'
import { optouts, steering, workbooks } from './campaigns.mjs'
import { cli, startup, tracing } from './commands.mjs'
import { consoles } from './console.mjs'
import { adding, customers } from './customers.mjs'
import { row } from './measure.mjs'
import { enqueue, files, outbox, urgent } from './outbox.mjs'
import { alone, exchange, hot, unary } from './permits.mjs'
import { proxy, tokens } from './proxy.mjs'
import { everysec, overload, replicated } from './replicated.mjs'
import { retries } from './retries.mjs'
import { budgets, idle, memory, waiters } from './scale.mjs'
import { meta, scopes } from './scopes.mjs'
import { sdks } from './sdks.mjs'
import { frozen, hung, slow } from './trouble.mjs'
import { watchers } from './watchers.mjs'

const all = { exchange, unary, alone, hot, budgets, waiters, memory, idle, customers, adding, outbox, enqueue, http, status, console: consoles, files, workbooks, steering, optouts, urgent, replicated, overload, everysec, hung, slow, frozen, watchers, meta, scopes, proxy, tokens, retries, sdks, startup, cli, tracing }
const args = options({ seconds: '5', runs: '3', shrink: '1', out: join(target, 'bench') })
const [seconds, runs, shrink] = [args.seconds, args.runs, args.shrink].map(count)
const file = join(args.out, 'speed.json')

const cpuText = (cpu = {}) => Object.entries(cpu).map(([name, micros]) => `${name} ${micros.toFixed(1)}`).join(', ')
const cells = ({ what, figure, cpu, goal = '', met }) => [what, figure, cpuText(cpu), goal, goal && (met ? 'yes' : '**no**')]
const table = (rows) => markdownTable(['What', 'Figure', 'CPU µs an operation', 'Goal', 'Met'], rows.map(cells))

function slowRow(results) {
  const slow = results.filter(([, result]) => result.slow?.length > 0)
  const figure = slow.map(([name, result]) => `${name}: ${result.slow.length}, up to ${Math.max(...result.slow).toFixed(1)} ms`).join('; ')
  return row('Commands that held Redis for over 10 ms', figure || 'none', 'none', slow.length === 0)
}

for (const name of choose(args.names, all)) {
  const context = { seconds, runs, size: (full) => Math.ceil(full / shrink) }
  const began = performance.now()
  console.error(`${name} (load ${loadavg()[0].toFixed(1)})`)
  try {
    const result = { rows: await all[name](context), slow: context.slow, settings: `--seconds ${seconds} --runs ${runs} --shrink ${shrink}` }
    saveResult(file, name, result)
    console.error(`${table([...result.rows, slowRow([[name, result]])])}took ${Math.round((performance.now() - began) / 1000)} s\n`)
  } catch (error) {
    saveResult(file, name, undefined)
    console.error(`${name} failed: ${error.stack}\n`)
    process.exitCode = 1
  }
}

const saved = readResults(file)
const results = Object.keys(all).filter((name) => name in saved).map((name) => [name, saved[name]])
// Several benchmarks show the same run of the peer.
const rows = new Map(results.flatMap(([, result]) => result.rows).map((line) => [JSON.stringify(line), line]))
const redis = execFileSync(redisServer, ['--version'], { encoding: 'utf8' }).match(/^.*v=\S+/)[0]
writeFileSync(join(args.out, 'speed.md'), [
  table([...rows.values(), slowRow(results)]),
  `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, ${redis}.`,
  `Run with ${[...new Set(results.map(([, result]) => `\`${result.settings}\``))].join(' and ')}.\n`,
].join('\n'))
console.error(`speed.md is in ${args.out}`)
