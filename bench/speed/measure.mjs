// What the speed benchmarks share: load runs, CPU accounts, the slow log, and the form of a result.
import { join } from 'node:path'
import { Fleet, listening } from '../lib/fleet.mjs'
import { binaries, range, Rig, sum } from '../lib/rig.mjs'

/** A limit that no run comes near, for measuring what is not pacing. */
export const UNBOUND = '1000000000/1h'
const SLOW_SCRIPT_US = 10_000

export const whole = (value) => Math.round(value).toLocaleString('en')
export const median = (values, by = (value) => value) => values.toSorted((a, b) => by(a) - by(b))[values.length >> 1]

/** One line of the table. `met` is left out where there is no goal. */
export const row = (what, figure, goal, met) => ({ what, figure, goal, met })

/** A line for a rate, with its CPU. With a peer's run, the goal is `times` that rate. */
export function rate(what, run, peer, times) {
  const ratio = peer && run.per_second / peer.per_second
  const figure = `${whole(run.per_second)}/s${peer ? `, ${ratio.toFixed(2)}x` : ''}`
  return { ...(times ? row(what, figure, `≥ ${times}x`, ratio >= times) : row(what, figure)), cpu: run.cpu }
}

export const latency = (run) => `p50 ${whole(run.p50_us)} µs, p99 ${whole(run.p99_us)} µs`

/** Starts a CPU account over groups of processes. The result closes it, in µs an operation. */
export function cpuAccount(groups) {
  const read = () => Object.values(groups).map((group) => sum([group].flat().map((process) => process.cpu())))
  const before = read()
  return () => {
    const spent = read().map((after, n) => after - before[n])
    return (count) => Object.fromEntries(Object.keys(groups).map((name, n) => [name, (1e6 * spent[n]) / count]))
  }
}

/** Starts the load generator. Its options are given as an object. */
export function startLoad(rig, mode, options) {
  const flags = Object.entries(options).flatMap(([name, value]) => (value === true ? [`--${name}`] : value ? [`--${name}`, value] : []))
  return rig.serve(join(binaries, 'ritmo-load'), [mode, ...flags])
}

/** One run of the load generator. */
export const load = (rig, mode, options, groups, probe) => measured(startLoad(rig, mode, options), groups, probe)

/** Follows a client that prints a line at each end of its measured span, and then a summary. `probe` is read at both ends. */
export async function measured(client, groups, probe = async () => 0) {
  await client.line(0)
  const [close, before] = [cpuAccount({ client, ...groups }), await probe()]
  await client.line(1)
  const [perOperation, after] = [close(), await probe()]
  const summary = JSON.parse(await client.line(2))
  await client.stop()
  return { ...summary, cpu: perOperation(summary.count), probed: after - before }
}

/** The run with the median `figure`, of several in a row. */
export async function medianRun({ runs }, run, figure = 'per_second') {
  const all = []
  for (const n of range(runs)) all.push(await run(n))
  return median(all, (one) => one[figure])
}

/** The milliseconds that `action` takes. */
export async function timed(action) {
  const began = performance.now()
  await action()
  return performance.now() - began
}

export async function startSandbox(rig, limit) {
  return listening(rig, 'sandbox', ['sandbox', '--listen', '127.0.0.1:0', '--limit', limit])
}

/**
 * Runs `body` on a fresh Redis, sandbox and coordinators, and notes in `context.slow` each command
 * that held Redis for too long.
 */
export function withFleet(context, { coordinators = 1, durable = false, replicated = false, ...settings }, body) {
  return Rig.run(async (rig) => {
    const redis = await rig.redis({ durable })
    if (replicated) await rig.replicaOf(redis, { durable })
    await redis.client.config('SET', 'slowlog-log-slower-than', SLOW_SCRIPT_US, 'slowlog-max-len', 10_000)
    const sandbox = await startSandbox(rig, settings.limit ?? '3/1s')
    const fleet = new Fleet(rig, { redis, baseUrl: sandbox.url, ...settings })
    const server = await fleet.startMany('coordinator', coordinators)
    const drive = (mode, options, probe) =>
      load(rig, mode, { urls: fleet.urls, seconds: context.seconds, ...options }, { server, redis }, probe)
    const result = await body({ rig, redis, sandbox, fleet, server, drive })
    const entries = await redis.client.slowlog('GET', -1)
    context.slow = [...(context.slow ?? []), ...entries.map(([, , micros]) => micros / 1000)]
    return result
  })
}
