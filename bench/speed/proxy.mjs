// The proxy in front of the sandbox.
import assert from 'node:assert/strict'
import { getJson } from '../lib/rig.mjs'
import { latency, load, rate, row, startLoad, UNBOUND, whole, withFleet } from './measure.mjs'

/** `body` gets functions that run a load of sends, straight at the sandbox and through a proxy. */
export function withProxy(context, settings, body) {
  return withFleet(context, settings, async (parts) => {
    const { rig, fleet, sandbox, server, redis } = parts
    const proxy = await fleet.start('proxy')
    const urls = `${proxy.url}/zapster`
    const run = (target, groups) => (options) => load(rig, 'send', { urls: target, seconds: context.seconds, ...options }, { ...groups, provider: sandbox })
    return body({ ...parts, urls, proxy, direct: run(sandbox.url), through: run(urls, { proxy, server, redis }) })
  })
}

export function proxy(context) {
  return withProxy(context, { limit: UNBOUND }, async ({ direct, through }) => {
    const [straight, paced] = [await direct({ callers: 1 }), await through({ callers: 1 })]
    const added = (paced.p50_us - straight.p50_us) / 1000
    return [
      row('A direct call, one caller', latency(straight)),
      { ...row('Through the proxy', `${latency(paced)}: adds ${added.toFixed(2)} ms`, 'adds < 0.5 ms', added < 0.5), cpu: paced.cpu },
      rate('Through the proxy, 64 callers', await through({ callers: 64 })),
    ]
  })
}

export function tokens(context) {
  const count = context.size(3000)
  return withProxy(context, {}, async ({ rig, sandbox, urls, proxy, through }) => {
    const everyone = { tokens: count, callers: count, pinned: true, 'pause-ms': 1000, 'warm-up': 2 }
    const calm = await through(everyone)
    // Sixty callers at 3/1s wait 20 s each, which is just inside the proxy's limit.
    const backlog = startLoad(rig, 'send', { urls, prefix: 'busy', tokens: 1, callers: 60, seconds: 3600 })
    await backlog.line(0)
    const beside = await through(everyone)
    await backlog.stop()
    assert.equal((await getJson(`${sandbox.url}/_score`)).throttled, 0)
    return [
      { ...row(`${whole(count)} tokens through one proxy, each sending once a second`, `${whole(calm.per_second)}/s, ${latency(calm)}, ${whole(proxy.peakMib())} MiB`), cpu: calm.cpu },
      row("The same, beside one token's backlog of 20 s", `${whole(beside.per_second)}/s, ${latency(beside)}`, 'no delay (1 ms at p50)', beside.p50_us <= calm.p50_us + 1000),
    ]
  })
}
