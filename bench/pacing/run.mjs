// Scores one contender in one scenario.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { Fleet } from '../lib/fleet.mjs'
import { getJson, range, Rig } from '../lib/rig.mjs'
import { score, WARM_UP } from '../referee/score.mjs'

const TOKENS = 10
const REPLICAS = 4
/** Above the highest limit of any scenario, so that the backlog outlasts the run. */
const ROWS_PER_SECOND = 12

/** How long a run lasts once every token has begun, with a second for the last arrivals. */
export const secondsOf = ({ horizon, settle }) => (settle?.seconds ?? 0) + WARM_UP + horizon + 1

/** One at a time, which leaves a core to the runs that are under way. It ends within the warm-up. */
async function startReplicas(rig, script, argsOf) {
  const replicas = []
  for (const n of range(REPLICAS)) {
    replicas.push(script.endsWith('.py') ? rig.python(script, argsOf(n)) : rig.node(script, argsOf(n)))
    await replicas[n].line(0)
  }
  return replicas
}

/** Each coordinator in turn is killed, and is back three seconds later. */
async function killInTurn(fleet, seconds) {
  for (const coordinator of fleet.coordinators) {
    await sleep((1000 * seconds) / 4)
    await coordinator.stop()
    await sleep(3000)
    await fleet.restart(coordinator)
  }
}

/** Each starts a sender, and may return a function that checks it at the end and adds figures. */
const senders = {
  async peer(rig, url, { provider }, name) {
    const redis = await rig.redis({ durable: false })
    await startReplicas(rig, 'referee/peer.mjs', () => [name, provider, url, redis.port, TOKENS])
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

  async stock(rig, baseUrl) {
    const fleet = new Fleet(rig, { redis: await rig.redis({ durable: true }), baseUrl })
    const coordinators = await fleet.startMany('coordinator', 2)
    await startReplicas(rig, 'referee/stock-client.mjs', (n) => [coordinators[n % 2].url, baseUrl, TOKENS])
  },

  async sdk(rig, baseUrl, { language, kills, seconds }) {
    const fleet = new Fleet(rig, { redis: await rig.redis({ durable: true }), baseUrl })
    await fleet.startMany('coordinator', 2)
    const args = [fleet.urls, baseUrl, TOKENS]
    const replicas = await (language === 'Node'
      ? startReplicas(rig, 'referee/sdk-client.mjs', () => args)
      : startReplicas(rig, 'referee/sdk_client.py', (n) => [['asyncio', 'httpx', 'requests'][n % 3], ...args]))
    const killing = kills && killInTurn(fleet, seconds)
    return async () => {
      await killing
      return { client_errors: replicas.flatMap((replica) => replica.stdout.split('\n').slice(1, -1)).length }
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

export function run(scenario, contender, seed, started) {
  const { provider, limiter, horizon, options, settle } = scenario
  const seconds = secondsOf(scenario)
  return Rig.run(async (rig) => {
    const [script, ...whose] = limiter ? ['relay', '--limiter', limiter, '--folder', rig.dir] : ['referee', '--provider', provider]
    const referee = rig.node(`referee/${script}.mjs`, [...whose, '--horizon', horizon, '--seed', seed, ...options])
    const url = await referee.line(0)
    const finish = await senders[contender === 'ritmo' ? scenario.sender : 'peer'](rig, url, { ...scenario, seconds }, contender)
    started()
    await referee.until('every token', async () => (await getJson(`${url}/_score`)).tokens === TOKENS, { every: 200 })
    const coreWait = rig.coreWait()
    await sleep(1000 * seconds)
    const core_wait_ms = Number(coreWait().toFixed(2))
    const result = settle
      ? score(await getJson(`${url}/_log`), { warmup: settle.seconds, horizon, capacity: (from, to) => settle.rate * (to - from) })
      : await getJson(`${url}/_score`)
    return { horizon, core_wait_ms, ...result, ...(await finish?.()) }
  })
}
