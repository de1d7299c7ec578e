// The outbox, on a Redis that fsyncs every write.
import assert from 'node:assert/strict'
import { until } from '../lib/process.mjs'
import { getJson, range, Rig } from '../lib/rig.mjs'
import { cpuAccount, latency, median, medianRun, rate, row, startSandbox, timed, UNBOUND, whole, withFleet } from './measure.mjs'

const OUTBOX = { accounts: 1, durable: true }
/** Worker processes, and the jobs that each runs at once. 4,096 is the capacity of a Ritmo worker. */
const BULLMQ_SETUPS = [{ processes: 1, concurrency: 256 }, { processes: 2, concurrency: 256 }, { processes: 1, concurrency: 4096 }]

/** Times from now until the sandbox has each of `count` messages, once. */
async function delivery(sandbox, count, groups) {
  const close = cpuAccount({ ...groups, provider: sandbox })
  const score = () => getJson(`${sandbox.url}/_score`)
  const ms = await timed(() => until('every delivery', async () => (await score()).delivered >= count, { seconds: 600 }))
  const cpu = close()(count)
  const { delivered, duplicates } = await score()
  assert.deepEqual({ delivered, duplicates }, { delivered: count, duplicates: 0 })
  return { per_second: (1000 * count) / ms, cpu }
}

/** From the start of `ritmo send --file` to the last delivery. */
export const deliverFile = (context, count, env, replicated) => medianRun(context, () =>
  withFleet(context, { ...OUTBOX, limit: UNBOUND, env, replicated }, async ({ rig, fleet, sandbox, server, redis }) => {
    const [worker, file] = [await fleet.start('worker'), rig.messages('campaign', count)]
    const [run] = await Promise.all([delivery(sandbox, count, { worker, server, redis }), fleet.cli('send', '--account', 'a0', '--file', file)])
    await until('every job to be sent', async () => (await fleet.cli('status')).accounts[0].counts.sent === count)
    return run
  }))

const deliverWithBullMq = (context, count, { processes, concurrency, replicated }) => medianRun(context, () => Rig.run(async (rig) => {
  const [redis, sandbox] = [await rig.redis({ durable: true }), await startSandbox(rig, UNBOUND)]
  if (replicated) await rig.replicaOf(redis, { durable: true })
  const worker = range(processes).map(() => rig.node('speed/bullmq.mjs', ['work', redis.port, sandbox.url, concurrency]))
  await Promise.all(worker.map((one) => one.line(0)))
  await rig.node('speed/bullmq.mjs', ['enqueue', redis.port, count]).line(0)
  return delivery(sandbox, count, { worker, redis })
}))

export async function outbox(context) {
  const count = context.size(30_000)
  const peers = []
  for (const setup of BULLMQ_SETUPS) peers.push({ setup, ...(await deliverWithBullMq(context, count, setup)) })
  const best = peers.reduce((a, b) => (a.per_second > b.per_second ? a : b))
  const bestReplicated = await deliverWithBullMq(context, count, { ...best.setup, replicated: true })
  return [
    rate(`BullMQ, at the best of its set-ups (${best.setup.processes} × ${best.setup.concurrency} jobs at once)`, best),
    rate(`Outbox, ${whole(count)} messages from enqueue to delivery`, await deliverFile(context, count), best, 2),
    rate('BullMQ on a Redis with a replica, which it does not wait for', bestReplicated),
    rate('Outbox on the same, waiting for the replica', await deliverFile(context, count, {}, true), bestReplicated),
  ]
}

export function enqueue(context) {
  return withFleet(context, OUTBOX, async ({ drive }) => {
    const one = await drive('enqueue', { callers: 1 })
    return [
      { ...row('SDK enqueue of one message, one caller', latency(one)), cpu: one.cpu },
      rate('The same, 64 callers', await drive('enqueue', { callers: 64 })),
    ]
  })
}

/** Queues a file, then times the commands and the claims that have to get past its jobs. */
function queued(context, rows) {
  return withFleet(context, { ...OUTBOX, limit: UNBOUND, env: { RITMO_WORKER__CAPACITY: '1' } }, async ({ rig, fleet, sandbox, server, redis }) => {
    const file = rig.messages('campaign', rows)
    const close = cpuAccount({ server, redis })
    const send = fleet.spawn('send', '--account', 'a0', '--file', file, '--json')
    const [ms, mib] = await Promise.all([timed(() => send.closed), send.followPeakMib()])
    const cpu = close()(rows)
    assert.equal(JSON.parse(await send.output()).queued, rows)

    const command = async (...args) => {
      const times = []
      for (let n = 0; n < 15; n++) times.push(await timed(() => fleet.cli(...args)))
      return median(times)
    }
    const costs = { '`ritmo status`': await command('status'), 'A page of `ritmo jobs list`': await command('jobs', 'list', '--account', 'a0') }

    const worker = await fleet.start('worker')
    await until('some deliveries', async () => (await getJson(`${sandbox.url}/_score`)).delivered >= Math.min(rows, 1000) / 2)
    await worker.stop()
    const metrics = await (await fetch(`${await server[0].urlOf('telemetry')}/metrics`)).text()
    const claims = (part) => Number(metrics.match(`ritmo_redis_seconds_${part}{script="dispatch"} (\\S+)`)[1])
    return { rows, seconds: ms / 1000, mib, cpu, costs: { ...costs, 'Claiming a job': (1000 * claims('sum')) / claims('count') } }
  })
}

export async function files(context) {
  const [small, medium, large] = [await queued(context, 1000), await queued(context, context.size(100_000)), await queued(context, context.size(1_000_000))]
  const file = (run, goal, met) => ({ ...row(`Queueing a file of ${whole(run.rows)} rows`, `${run.seconds.toFixed(2)} s, CLI ${whole(run.mib)} MiB`, goal, met), cpu: run.cpu })
  return [
    file(small),
    file(medium, '≤ 10 s', medium.seconds <= 10),
    file(large, 'about 10 times that (12), < 200 MiB', large.seconds <= 12 * medium.seconds && large.mib < 200),
    ...Object.entries(small.costs).map(([what, few]) => {
      const many = large.costs[what]
      return row(`${what}, with ${whole(small.rows)} and ${whole(large.rows)} queued`, `${few.toFixed(2)} ms, ${many.toFixed(2)} ms`, 'about as long (1.5x)', many <= 1.5 * few)
    }),
  ]
}

export function urgent(context) {
  const rows = context.size(100_000)
  return withFleet(context, OUTBOX, async ({ rig, fleet, sandbox }) => {
    const send = (...args) => fleet.cli('send', '--account', 'a0', ...args)
    const log = () => getJson(`${sandbox.url}/_log`)
    await send('--file', rig.messages('campaign', rows))
    await fleet.start('worker')
    await until('the campaign to start', async () => (await log()).length > 3)

    const times = []
    for (const n of range(5)) {
      times.push(await timed(async () => {
        await send('--to', '5521900000000', '--text', `code ${n}`, '--priority', 'urgent')
        await until('the urgent message', async () => (await log()).some(({ text }) => text === `code ${n}`))
      }))
    }
    const before = (await log()).length
    await send('--file', rig.messages('other', 3, rows))
    const isOther = ({ to }) => Number(to) >= 5511900000000 + rows && to.startsWith('5511')
    await until('the other batch', async () => (await log()).filter(isOther).length === 3)
    const [slowest, grants] = [Math.max(...times), (await log()).findLastIndex(isOther) + 1 - before]
    return [
      row(`An urgent message behind ${whole(rows)} jobs at 3/1s, slowest of five`, `${whole(slowest)} ms`, '≤ 1 s', slowest <= 1000),
      row('Three messages of another batch', `${grants} grants`, '≤ 8', grants <= 8),
    ]
  })
}
