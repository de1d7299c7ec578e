// Paced calls that do nothing, on the Node and Python SDKs, beside Bottleneck on Redis.
import { measured, medianRun, rate, UNBOUND, withFleet } from './measure.mjs'

/** Each side is tried with both, and its better rate counts. */
const CALLERS = [16, 256]

const clients = {
  'Bottleneck on Redis': ({ rig, redis }, ...rest) => rig.node('speed/calls.mjs', ['bottleneck', redis.port, ...rest]),
  'the Node SDK': ({ rig, fleet }, ...rest) => rig.node('speed/calls.mjs', ['ritmo', fleet.urls, ...rest]),
  'the Python SDK, threads': ({ rig, fleet }, ...rest) => rig.python('speed/calls.py', ['threads', fleet.urls, ...rest]),
  'the Python SDK, asyncio': ({ rig, fleet }, ...rest) => rig.python('speed/calls.py', ['asyncio', fleet.urls, ...rest]),
}

async function best(context, start) {
  const runs = []
  for (const callers of CALLERS) {
    const run = () => withFleet(context, { limit: UNBOUND }, (parts) =>
      measured(start(parts, callers, context.seconds), { server: parts.server, redis: parts.redis }))
    runs.push({ ...(await medianRun(context, run)), callers })
  }
  return runs.sort((a, b) => b.per_second - a.per_second)[0]
}

export async function sdks(context) {
  const rows = []
  let peer
  for (const [name, start] of Object.entries(clients)) {
    const run = await best(context, start)
    rows.push(rate(`Paced calls that do nothing on ${name}, ${run.callers} callers`, run, peer, peer && 2))
    peer ??= run
  }
  return rows
}
