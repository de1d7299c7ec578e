// Scores one contender in one scenario.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { Fleet } from '../lib/fleet.mjs'
import { getJson, range, Rig } from '../lib/rig.mjs'
import { score } from '../referee/score.mjs'

const TOKENS = 10
const REPLICAS = 4
/** The referee's warm-up, and a second for the last arrivals. */
const WARM_UP = 6
/** Above the highest limit of any scenario, so that the backlog outlasts the run. */
const ROWS_PER_SECOND = 12

/** Each starts a sender, and may return a function that checks it at the end and adds figures. */
const senders = {
  async peer(rig, url, { provider }, name) {
    const redis = await rig.redis({ durable: false })
    range(REPLICAS).forEach(() => rig.node('referee/peer.mjs', [name, provider, url, redis.port, TOKENS]))
  },

  async outbox(rig, baseUrl, { provider, configured, seconds }) {
    const redis = await rig.redis({ durable: true })
    const fleet = new Fleet(rig, { redis, provider, baseUrl, limit: configured, accounts: TOKENS })
    await fleet.startMany('coordinator', 2)
    await fleet.startMany('worker', REPLICAS)
    const file = rig.messages('campaign', provider === 'zapster' ? ROWS_PER_SECOND * (seconds + 10) : 2 * (seconds + 60))
    for (const n of range(TOKENS)) await fleet.cli('send', '--account', `a${n}`, '--file', file)
    return async () => {
      const { accounts } = await fleet.cli('status')
      assert(accounts.every(({ counts }) => counts.queued > 0), 'an account ran out of messages')
    }
  },

  async proxies(rig, baseUrl, { clients }) {
    const fleet = new Fleet(rig, { redis: await rig.redis({ durable: true }), baseUrl })
    await fleet.startMany('coordinator', 2)
    const proxies = await fleet.startMany('proxy', 2)
    const all = range(clients).map((n) => rig.node('referee/client.mjs', [`${proxies[n % 2].url}/zapster`, TOKENS]))
    return () => ({ client_errors: all.flatMap((client) => client.stdout.split('\n').filter(Boolean)).length })
  },
}

/** `inTurn` runs the start, which is the only part that takes much CPU. */
export function run(scenario, contender, seed, inTurn) {
  const { provider, horizon, options, settle } = scenario
  const seconds = horizon + WARM_UP + (settle?.seconds ?? 0)
  const sender = contender !== 'ritmo' ? senders.peer : scenario.clients ? senders.proxies : senders.outbox
  return Rig.run(async (rig) => {
    const { url, finish, over } = await inTurn(async () => {
      const referee = rig.node('referee/referee.mjs', ['--provider', provider, '--horizon', horizon, '--seed', seed, ...options])
      const url = await referee.line(0)
      const finish = await sender(rig, url, { ...scenario, seconds }, contender)
      await referee.until('every token', async () => (await getJson(`${url}/_score`)).tokens === TOKENS, { every: 200 })
      return { url, finish, over: sleep(1000 * seconds) }
    })
    await over
    const result = settle
      ? score(await getJson(`${url}/_log`), { warmup: settle.seconds, horizon, capacity: (from, to) => settle.rate * (to - from) })
      : await getJson(`${url}/_score`)
    return { horizon, ...result, ...(await finish?.()) }
  })
}
