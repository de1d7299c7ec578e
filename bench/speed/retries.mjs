// Impatient callers that try again by themselves, through two proxies of which one is killed and started again.
import { setTimeout as sleep } from 'node:timers/promises'
import { Fleet } from '../lib/fleet.mjs'
import { getJson, range, Rig } from '../lib/rig.mjs'
import { random } from '../referee/network.mjs'
import { row } from './measure.mjs'

const CALLERS_OF_A_TOKEN = 10
const MESSAGES_OF_A_CALLER = 5
/** A caller repeats a 5xx this often, as the providers' SDKs do, even when it is marked `unknown`. */
const REPEATS = 3
const MOST_TRIES = 50

/** Gives the last `Ritmo-Outcome`, and how many tries it took. */
async function send(proxies, token, text, timeout, rng) {
  const headers = { authorization: `Bearer ${token}`, 'x-instance-id': 'i', 'content-type': 'application/json' }
  const body = JSON.stringify({ recipient: '5511900000000', text })
  for (let tries = 1, unknowns = 0; tries <= MOST_TRIES; tries++) {
    const url = `${proxies[Math.floor(2 * rng.uniform())].url}/zapster/v1/wa/messages`
    const answer = fetch(url, { method: 'POST', headers: { ...headers, 'x-retry-count': tries }, body, signal: AbortSignal.timeout(timeout) })
    const outcome = await answer.then(async (res) => (await res.text(), res.headers.get('ritmo-outcome'))).catch(() => {})
    if (outcome === 'sent' || (outcome === 'unknown' && ++unknowns > REPEATS)) return { text, outcome, tries }
    // Half of the retries come at once, and so race the news of their own hang-up.
    if (rng.uniform() < 0.5) await sleep(500 * rng.uniform())
  }
  return { text, tries: MOST_TRIES }
}

export function retries(context) {
  const [callers, rng] = [context.size(200), random(1)]
  return Rig.run(async (rig) => {
    const baseUrl = await rig.node('referee/referee.mjs', ['--network', 'slow']).line(0)
    const fleet = new Fleet(rig, { redis: await rig.redis({ durable: true }), baseUrl })
    await fleet.startMany('coordinator', 2)
    const proxies = await fleet.startMany('proxy', 2)
    const caller = async (n) => {
      const [token, timeout, ends] = [`token-${Math.floor(n / CALLERS_OF_A_TOKEN)}`, Math.round(2000 + 3000 * rng.uniform()), []]
      for (const k of range(MESSAGES_OF_A_CALLER)) {
        const marker = ['#drop', '#504'][(n * MESSAGES_OF_A_CALLER + k) % 41] ?? ''
        ends.push(await send(proxies, token, `${n}-${k} ${marker}`, timeout, rng))
      }
      return ends
    }
    const [ends] = await Promise.all([Promise.all(range(callers).map(caller)), sleep(6000).then(() => fleet.restart(proxies[0]))])

    const delivered = (await getJson(`${baseUrl}/_log`)).filter((hit) => hit.delivered).map((hit) => hit.text)
    const [all, once] = [ends.flat(), new Set(delivered)]
    const told = (outcome) => all.filter((end) => end.outcome === outcome)
    const unaccounted = all.length - told('unknown').length - told('sent').filter(({ text }) => once.has(text)).length
    const duplicates = delivered.length - once.size
    const tries = all.reduce((total, end) => total + end.tries, 0)
    return [
      row(`${callers} callers that time out and retry, through a killed proxy`, `${all.length} messages in ${tries} tries: ${told('sent').length} sent, ${told('unknown').length} unknown`),
      row('Of those, delivered twice', `${duplicates}`, 'none', duplicates === 0),
      row('Of those, neither delivered nor marked `unknown`', `${unaccounted}`, 'none', unaccounted === 0),
    ]
  })
}
