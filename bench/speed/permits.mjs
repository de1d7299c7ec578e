// A permit with its report, beside Limitador's `reserve`. Both keep Wappfy's limit for each token.
import { join } from 'node:path'
import { accepts, freePort } from '../lib/ports.mjs'
import { Rig, target } from '../lib/rig.mjs'
import { latency, load, medianRun, rate, row, whole, withFleet } from './measure.mjs'

/** At 100/1m, so many tokens in turn allow 166,000 permits a second before any has to wait. */
const TOKENS = 100_000
/** Enough that no permit of a lone caller has to wait, and few enough for a short warm-up. */
const TOKENS_OF_ONE_CALLER = 20_000
/** Each side is tried with both, and its better rate counts. */
const CALLERS = [64, 1024]

const peerRuns = new Map()

function runOnce(context, mode, callers) {
  const options = { callers, provider: 'wappfy', tokens: callers === 1 ? TOKENS_OF_ONE_CALLER : TOKENS, 'warm-every-token': true }
  if (mode !== 'limitador') return withFleet(context, {}, ({ drive }) => drive(mode, options))
  return Rig.run(async (rig) => {
    const [redis, port] = [await rig.redis({ durable: false }), await freePort()]
    const server = rig.serve(join(target, 'bench/limitador/release/limitador-shim'), [port, redis.port])
    await server.until('a listener', () => accepts(port))
    return load(rig, mode, { ...options, urls: `http://127.0.0.1:${port}`, seconds: context.seconds }, { server, redis })
  })
}

/** The peer is measured once in a run of `make bench`. */
function measure(context, mode, callers) {
  const run = () => medianRun(context, () => runOnce(context, mode, callers), callers === 1 ? 'p99_us' : 'per_second')
  if (mode !== 'limitador') return run()
  if (!peerRuns.has(callers)) peerRuns.set(callers, run())
  return peerRuns.get(callers)
}

async function best(context, mode) {
  const runs = []
  for (const callers of CALLERS) runs.push({ ...(await measure(context, mode, callers)), callers })
  return runs.sort((a, b) => b.per_second - a.per_second)[0]
}

async function besidePeer(context, what, mode, times) {
  const [theirs, ours] = [await best(context, 'limitador'), await best(context, mode)]
  return [rate(`Limitador, ${whole(theirs.callers)} callers`, theirs), rate(`${what}, ${whole(ours.callers)} callers`, ours, theirs, times)]
}

export const exchange = (context) => besidePeer(context, 'Grant plus report on Exchange, through the SDK', 'sdk', 2)
export const unary = (context) => besidePeer(context, 'Grant plus report as two unary calls', 'unary', 0.6)

export async function alone(context) {
  const theirs = await measure(context, 'limitador', 1)
  const rows = [{ ...row('Limitador, one caller', latency(theirs)), cpu: theirs.cpu }]
  for (const [mode, what] of [['sdk', 'on Exchange'], ['unary', 'from unary Acquire']]) {
    const ours = await measure(context, mode, 1)
    rows.push({ ...row(`One caller's wait for a permit ${what}`, latency(ours), 'p99 no worse', ours.p99_us <= theirs.p99_us), cpu: ours.cpu })
  }
  return rows
}

export async function hot(context) {
  const limit = '5000/1s'
  const options = { callers: 300, tokens: 1, limit, 'warm-up': 2 }
  const run = await medianRun(context, () => withFleet(context, { coordinators: 3, limit }, ({ drive }) => drive('sdk', options)))
  const used = run.per_second / 50
  return [
    { ...row(`One budget of ${limit} through three coordinators: used`, `${used.toFixed(1)}%`, '≥ 93%', used >= 93), cpu: run.cpu },
    row('Its fullest sliding second', whole(run.most_in_a_second), '≤ 5,000', run.most_in_a_second <= 5000),
  ]
}
