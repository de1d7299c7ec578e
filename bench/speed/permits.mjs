// Permits a second, beside Limitador's `reserve`.
import { join } from 'node:path'
import { accepts, freePort } from '../lib/ports.mjs'
import { Rig, target } from '../lib/rig.mjs'
import { latency, load, medianRun, rate, row, UNBOUND, whole, withFleet } from './measure.mjs'

/** Open asks on Exchange. The peer is tried with as many callers too, and its better rate counts. */
const IN_FLIGHT = 1024
const peerRuns = new Map()

/** Measured once in a run of `make bench`. */
function peer(context, callers) {
  const run = () => Rig.run(async (rig) => {
    const [redis, port] = [await rig.redis({ durable: false }), await freePort()]
    const server = rig.serve(join(target, 'bench/limitador/release/limitador-shim'), [port, redis.port, 'reserve'])
    await server.until('a listener', () => accepts(port))
    return load(rig, 'limitador', { urls: `http://127.0.0.1:${port}`, callers, seconds: context.seconds }, { server, redis })
  })
  if (!peerRuns.has(callers)) peerRuns.set(callers, medianRun(context, run))
  return peerRuns.get(callers)
}

async function bestPeer(context) {
  const [few, many] = [await peer(context, 64), await peer(context, IN_FLIGHT)]
  const [best, callers] = few.per_second >= many.per_second ? [few, 64] : [many, IN_FLIGHT]
  return [best, rate(`Limitador, at the better of 64 and ${whole(IN_FLIGHT)} callers (${whole(callers)})`, best)]
}

const ours = (context, mode, options, settings) =>
  medianRun(context, () => withFleet(context, { limit: UNBOUND, ...settings }, ({ drive }) => drive(mode, options)))

export async function exchange(context) {
  const [best, line] = await bestPeer(context)
  return [line, rate('Grants over Exchange', await ours(context, 'exchange', { callers: IN_FLIGHT }), best, 2)]
}

export async function report(context) {
  const [best, line] = await bestPeer(context)
  return [
    line,
    rate('Grant plus report over Exchange, through the SDK', await ours(context, 'sdk', { callers: IN_FLIGHT }), best, 1.25),
    rate('The same, with four rate-limit headers in each report', await ours(context, 'sdk', { callers: IN_FLIGHT, headers: UNBOUND }), best),
  ]
}

export async function unary(context) {
  const [theirs, acquire] = [await peer(context, 64), await ours(context, 'acquire', { callers: 64 })]
  return [rate('Limitador, 64 callers', theirs), rate('Unary Acquire, 64 callers', acquire, theirs, 1)]
}

export async function alone(context) {
  const theirs = await peer(context, 1)
  const [acquire, sdk] = [await ours(context, 'acquire', { callers: 1 }), await ours(context, 'sdk', { callers: 1 })]
  return [
    { ...row('Limitador, one caller', latency(theirs)), cpu: theirs.cpu },
    { ...row('Unary Acquire, one caller', latency(acquire), 'p99 no worse', acquire.p99_us <= theirs.p99_us), cpu: acquire.cpu },
    { ...row('SDK acquire and report, one caller', latency(sdk)), cpu: sdk.cpu },
  ]
}

export async function hot(context) {
  const [best, line] = await bestPeer(context)
  const free = await ours(context, 'exchange', { callers: IN_FLIGHT, tokens: 1 }, { coordinators: 3 })
  const bound = await ours(context, 'sdk', { callers: 300, tokens: 1, 'warm-up': 2 }, { coordinators: 3, limit: '5000/1s' })
  const used = bound.per_second / 50
  return [
    line,
    rate('One budget through three coordinators', free, best, 2),
    { ...row('The same at 5000/1s: used', `${used.toFixed(1)}%`, '≥ 93%', used >= 93), cpu: bound.cpu },
    row('Its fullest sliding second', whole(bound.most_in_a_second), '≤ 5,000', bound.most_in_a_second <= 5000),
  ]
}
