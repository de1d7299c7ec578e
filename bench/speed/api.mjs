// The HTTP API beside gRPC, and `status` at scale.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { getJson, range } from '../lib/rig.mjs'
import { latency, load, median, rate, row, startLoad, timed, UNBOUND, whole, withFleet } from './measure.mjs'

/** The two take turns, since the time of an fsync drifts. */
export function http(context) {
  return withFleet(context, { accounts: 1, durable: true }, async ({ rig, fleet, drive, server, redis }) => {
    const api = await fleet.start('proxy')
    const urls = await api.urlOf('api')
    const post = (callers) => load(rig, 'post', { urls, seconds: context.seconds, callers }, { api, server, redis })
    const pairs = []
    for (let n = 0; n < context.runs; n++) pairs.push({ grpc: await drive('enqueue', { callers: 1 }), posted: await post(1) })
    const added = ({ grpc, posted }) => (posted.p50_us - grpc.p50_us) / 1000
    const pair = median(pairs, added)
    return [
      row('A gRPC enqueue, one caller', latency(pair.grpc)),
      { ...row('An HTTP enqueue', `${latency(pair.posted)}: adds ${added(pair).toFixed(2)} ms`, 'adds ≤ 0.3 ms', added(pair) <= 0.3), cpu: pair.posted.cpu },
      rate('HTTP enqueues, 64 callers', await post(64)),
    ]
  })
}

async function typical(action) {
  const times = []
  for (let n = 0; n < 7; n++) times.push(await timed(action))
  return median(times)
}

export function status(context) {
  const accounts = context.size(10_000)
  return withFleet(context, { accounts, durable: true, limit: UNBOUND }, async ({ rig, fleet }) => {
    const [api] = await Promise.all([fleet.start('proxy'), fleet.start('worker')])
    const url = `${await api.urlOf('api')}/v1`
    // An account that has sent something costs more to look at than a new one.
    const unsent = range(accounts)
    await Promise.all(range(32).map(async () => {
      for (let n; (n = unsent.pop()) !== undefined;) {
        const answer = await fetch(`${url}/accounts/a${n}/messages?wait=60`, { method: 'POST', body: '{"to": "5511900000000", "text": "Hello"}' })
        assert.equal((await answer.json()).job.state, 'sent')
      }
    }))
    await sleep(10_000)
    const overview = await typical(async () => assert.equal((await getJson(`${url}/status?limit=20`)).totals.idle, accounts))
    const everything = await timed(async () => assert.equal((await getJson(`${url}/status?limit=${accounts}`)).accounts.length, accounts))

    const busy = startLoad(rig, 'sdk', { urls: fleet.urls, tokens: accounts, seconds: 3600, 'warm-up': 5 })
    await busy.line(0)
    const budgets = await typical(async () => assert.equal((await getJson(`${url}/status?budgets=true&limit=20`)).budgets.length, 20))
    return [
      row(`\`status\` of ${whole(accounts)} accounts: the first 20, and the totals`, `${whole(overview)} ms`, '≤ 200 ms', overview <= 200),
      row('Every one of them in full', `${whole(everything)} ms`),
      row(`\`status --budgets\` while ${whole(accounts)} budgets take all the permits that they can`, `${whole(budgets)} ms`, '≤ 200 ms', budgets <= 200),
    ]
  })
}
