// Many budgets, waiters and accounts, at the real limit of 3/1s.
import { setTimeout as sleep } from 'node:timers/promises'
import { until } from '../lib/process.mjs'
import { sum } from '../lib/rig.mjs'
import { cpuAccount, row, timed, whole, withFleet } from './measure.mjs'

const scriptCalls = async (redis) =>
  sum([...(await redis.client.info('commandstats')).matchAll(/cmdstat_(?:eval|fcall)\w*:calls=(\d+)/g)].map(([, calls]) => Number(calls)))
const usedMemory = async (redis) => Number((await redis.client.info('memory')).match(/used_memory:(\d+)/)[1])
const backlog = (tokens, each) => ({ tokens, callers: tokens * each, pinned: true, 'warm-up': 3 })

export async function budgets(context) {
  const tokens = context.size(10_000)
  const run = await withFleet(context, {}, ({ drive }) => drive('sdk', { ...backlog(tokens, 2), seconds: 4 * context.seconds }))
  const used = (100 * run.per_second) / (3 * tokens)
  const [early, late] = [run.early_p99_us / 1000, run.late_p99_us / 1000]
  return [
    { ...row(`${whole(tokens)} backlogged 3/1s budgets: used`, `${used.toFixed(1)}%, ${whole(run.per_second)}/s`, '≥ 90%', used >= 90), cpu: run.cpu },
    row('Their p99 wait in the first half, and in the second', `${whole(early)} ms, ${whole(late)} ms`, 'no growth (5%)', late <= 1.05 * early),
  ]
}

export async function waiters(context) {
  const [tokens, rows] = [context.size(1000), []]
  for (const coordinators of [1, 3]) {
    await withFleet(context, { coordinators }, async ({ drive, redis, server }) => {
      const run = await drive('sdk', backlog(tokens, 100), () => scriptCalls(redis))
      const [calls, mib] = [run.probed / run.count, Math.max(...server.map((one) => one.peakMib()))]
      const where = coordinators === 1 ? 'one coordinator' : 'three coordinators that share every budget'
      rows.push(
        { ...row(`${whole(100 * tokens)} waiters on ${where}: script calls a permit`, `${calls.toFixed(2)} at ${whole(run.per_second)}/s`, '≤ 3', calls <= 3), cpu: run.cpu },
        row('Peak memory of a coordinator', `${whole(mib)} MiB`, '< 200 MiB', mib < 200),
      )
    })
  }
  return rows
}

export function memory(context) {
  const tokens = context.size(10_000)
  return withFleet(context, {}, async ({ drive, redis, server }) => {
    const [keys, before] = [await redis.client.dbsize(), await usedMemory(redis)]
    await drive('sdk', backlog(tokens, 1))
    // With the coordinator gone, its buffers in Redis are not counted as budgets.
    await server[0].stop()
    const bytes = ((await usedMemory(redis)) - before) / ((await redis.client.dbsize()) - keys)
    const left = async () => Math.max(0, (await redis.client.dbsize()) - keys)
    const waited = await timed(() => until('idle budgets to go', async () => (await left()) === 0, { seconds: 400, every: 500 }).catch(() => {}))
    const stayed = await left()
    return [
      row('Redis memory of a busy 3/1s budget', `${whole(bytes)} bytes`, '≤ 1 KiB', bytes <= 1024),
      row('Once idle', `${whole(stayed)} keys after ${whole(waited / 1000)} s`, 'nothing', stayed === 0),
    ]
  })
}

export function idle(context) {
  const accounts = context.size(1000)
  return withFleet(context, { accounts, durable: true }, async ({ fleet, redis, server }) => {
    const worker = await fleet.start('worker')
    await sleep(3000)
    const seconds = 4 * context.seconds
    const close = cpuAccount({ worker, coordinator: server, redis })
    await sleep(1000 * seconds)
    const percent = Object.entries(close()(1e4 * seconds))
    const total = sum(percent.map(([, share]) => share))
    const parts = percent.map(([name, share]) => `${name} ${share.toFixed(2)}`).join(', ')
    return [row(`${whole(accounts)} idle accounts`, `${total.toFixed(2)}% of a core (${parts})`, '< 1%', total < 1)]
  })
}
