// The outbox when a provider is slow or hangs, or a worker freezes.
import { setTimeout as sleep } from 'node:timers/promises'
import { until } from '../lib/process.mjs'
import { getJson, range } from '../lib/rig.mjs'
import { row, timed, whole, withFleet } from './measure.mjs'

const HUNG_ACCOUNTS = 40
const LIMITS = [3, 80]

const score = (sandbox) => getJson(`${sandbox.url}/_score`)
const setLatency = (sandbox, latency) => fetch(`${sandbox.url}/_change`, { method: 'POST', body: JSON.stringify({ latency }) })

/** The slowest of five urgent messages of one account, while the sends of the others get no answer. */
function besideHung(context, perSecond) {
  return withFleet(context, { accounts: 1 + HUNG_ACCOUNTS, durable: true, limit: `${perSecond}/1s` }, async ({ rig, fleet, sandbox }) => {
    const file = rig.messages('campaign', 20 * perSecond)
    for (const n of range(HUNG_ACCOUNTS)) await fleet.cli('send', '--account', `a${n + 1}`, '--file', file)
    await setLatency(sandbox, '10m')
    await fleet.start('worker')
    await sleep(8000)
    await setLatency(sandbox, '80ms')
    const times = []
    for (const n of range(5)) {
      const before = (await score(sandbox)).delivered
      times.push(await timed(async () => {
        await fleet.cli('send', '--account', 'a0', '--to', `552190000000${n}`, '--text', `code ${n}`, '--priority', 'urgent')
        await until('the urgent message', async () => (await score(sandbox)).delivered > before, { every: 2 })
      }))
      await sleep(1000)
    }
    const slowest = Math.max(...times)
    return row(`An urgent message beside ${HUNG_ACCOUNTS} hung accounts of ${perSecond}/1s, slowest of five`, `${whole(slowest)} ms`, '≤ 1 s', slowest <= 1000)
  })
}

export async function hung(context) {
  const rows = []
  for (const perSecond of LIMITS) rows.push(await besideHung(context, perSecond))
  return rows
}

/** The first answers come after 20 s and show how many sends the account needs under way, so the next 20 s are left out too. */
export function slow(context) {
  return Promise.all(LIMITS.map((perSecond) => withFleet(context, { accounts: 1, durable: true, limit: `${perSecond}/1s` }, async ({ rig, fleet, sandbox }) => {
    await fleet.cli('send', '--account', 'a0', '--file', rig.messages('campaign', 100 * perSecond))
    await setLatency(sandbox, '20s')
    await fleet.start('worker')
    await sleep(40_000)
    const before = await score(sandbox)
    const ms = await timed(() => sleep(40_000))
    const share = (1000 * ((await score(sandbox)).delivered - before.delivered)) / ms / perSecond
    return row(`An account of ${perSecond}/1s whose provider always takes 20 s`, `${(100 * share).toFixed(1)}% of the limit`, '≥ 90%', share >= 0.9)
  })))
}

export function frozen(context) {
  return withFleet(context, { accounts: 1, durable: true }, async ({ rig, fleet, sandbox }) => {
    await fleet.cli('send', '--account', 'a0', '--file', rig.messages('campaign', 300))
    await setLatency(sandbox, '80ms')
    const workers = await fleet.startMany('worker', 2)
    const signal = (name) => workers.forEach((worker) => worker.child.kill(name))
    const times = []
    for (const n of range(5)) {
      await sleep(3000 + 70 * n)
      signal('SIGSTOP')
      await sleep(2000)
      const before = (await score(sandbox)).delivered
      signal('SIGCONT')
      times.push(await timed(() => until('a send', async () => (await score(sandbox)).delivered > before, { every: 5 })))
    }
    const slowest = Math.max(...times)
    return [row('From the waking of workers that were frozen for 2 s to the next send, slowest of five', `${whole(slowest)} ms`, '≤ 1.5 s', slowest <= 1500)]
  })
}
