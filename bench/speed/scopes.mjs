// Limits inside a budget, on the sandbox's Meta.
import { setTimeout as sleep } from 'node:timers/promises'
import { until } from '../lib/process.mjs'
import { getJson, range } from '../lib/rig.mjs'
import { row, whole, withFleet } from './measure.mjs'

const NUMBERS = ['a0', 'a1']
const PER_SECOND = 80

/** Both numbers have one token. */
const onMeta = (env) => ({
  accounts: NUMBERS.length, provider: 'meta', durable: true,
  env: { ...env, RITMO_ACCOUNTS__A1__TOKEN_ENV: 'TOKEN_0', RITMO_ACCOUNTS__A1__INSTANCE: 'j' },
})

/** Every tenth message is one of five in a row to one person. One person gets twelve, which is over the pair limit. */
function campaign(rig, name, rows) {
  // Order is kept within an account, so each has its own people.
  const first = 5511900000000 + 1e9 * NUMBERS.indexOf(name)
  const person = (n) => (n < 12 ? 0 : n % 50 < 5 ? n - (n % 50) : n)
  return rig.write(`${name}.csv`, `to,text\n${range(rows).map((n) => `${first + person(n)},seq=${n}\n`).join('')}`)
}

export function meta(context) {
  const rows = context.size(2500)
  return withFleet(context, { ...onMeta(), limit: `${PER_SECOND}/1s` }, async ({ rig, fleet, sandbox }) => {
    await fetch(`${sandbox.url}/_change`, { method: 'POST', body: JSON.stringify({ latency: '50ms..150ms' }) })
    for (const name of NUMBERS) await fleet.cli('send', '--account', name, '--file', campaign(rig, name, rows))
    await fleet.startMany('worker', 2)
    await until('every message', async () => (await getJson(`${sandbox.url}/_score`)).delivered >= 2 * rows, { every: 500, seconds: 300 })
    const [score, arrivals] = await Promise.all(['_score', '_log'].map((path) => getJson(`${sandbox.url}/${path}`)))
    // The rate counts until all but the person over the pair limit have their messages.
    const shares = ['i', 'j'].map((instance) => {
      const times = arrivals.filter((it) => it.delivered && it.instance === instance && !it.to.endsWith('00000000')).map((it) => it.at)
      return times.length / (Math.max(...times) - Math.min(...times)) / PER_SECOND
    })
    const { accounts } = await fleet.cli('status')
    const failed = accounts.reduce((sum, account) => sum + account.counts.failed, 0)
    const figure = `${shares.map((share) => `${(100 * share).toFixed(1)}%`).join(' and ')} of ${PER_SECOND}/1s, ${score.throttled} throttled, ${failed} failed, ${score.out_of_order} out of order`
    return [row(`Two Meta numbers on one token, ${whole(2 * rows)} messages with repeated recipients`, figure, '≥ 90%, none failed', Math.min(...shares) >= 0.9 && failed + score.out_of_order === 0)]
  })
}

export function scopes(context) {
  const recipients = context.size(100_000)
  const roomy = { RITMO_PROVIDERS__META__SCOPES__CHAT__LIMITS: '1/6s' }
  return withFleet(context, { ...onMeta(roomy), limit: '100000/1s' }, async ({ rig, fleet, sandbox, redis }) => {
    const count = async () => (await redis.client.keys('ritmo:ledger:{meta:s:*')).length
    await fleet.cli('send', '--account', 'a0', '--file', rig.messages('campaign', recipients))
    await fleet.start('worker')
    const began = performance.now()
    await until('every message', async () => (await getJson(`${sandbox.url}/_score`)).delivered >= recipients, { every: 100, seconds: 300 })
    const rate = (1000 * recipients) / (performance.now() - began)
    await sleep(30_000)
    const left = await count()
    return [row(`${whole(recipients)} recipients, each in a scope of 1/6s: keys that their scopes hold 30 s later`, `${left}, after sending at ${whole(rate)}/s`, 'none', left === 0)]
  })
}
