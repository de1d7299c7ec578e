// The console's pages over a large fleet, and what open consoles cost sending.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { get } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { until } from '../lib/process.mjs'
import { getJson, inTurns, range } from '../lib/rig.mjs'
import { cpuAccount, median, row, timed, UNBOUND, whole, withFleet } from './measure.mjs'

const JOBS_OF_AN_ACCOUNT = 100
const CONSOLES = 100
/** As the console's script has it. */
const REFRESH_MS = 5000
const VISITS = 7

/** Reads a page, which must hold `text`. `fetch` would take several times the CPU, on cores that it shares with Ritmo. */
async function visit(url, text, headers) {
  const [answer] = await once(get(url, { headers }), 'response')
  assert.ok(Buffer.concat(await answer.toArray()).includes(text), `${url} gave ${answer.statusCode}, without "${text}"`)
}

async function post(url, body) {
  const answer = await fetch(url, { method: 'POST', body })
  assert.ok(answer.ok, await answer.clone().text())
  return answer.json()
}

/**
 * Every account has sent jobs and jobs that wait, and has written to the same number. One in ten also has a failed job,
 * an unknown one and a campaign. Returns the id of a job.
 */
async function fill(url, accounts) {
  let id
  await inTurns(range(accounts), async (n) => {
    const texts = n % 10 === 0 ? ['Hello', 'Hello #invalid', 'Hello #504'] : ['Hello', 'Hello', 'Hello']
    const messages = range(JOBS_OF_AN_ACCOUNT).map((place) => ({
      to: `+${5511900000000 + (place && n * JOBS_OF_AN_ACCOUNT + place)}`,
      key: `order-${n}-${place}`,
      ...(place < texts.length ? { text: texts[place] } : { text: 'Later', not_before: '2100-01-01T00:00:00Z' }),
    }))
    id = (await post(`${url}/v1/accounts/a${n}/messages`, JSON.stringify({ messages }))).jobs[0].job_id
    if (n % 10 === 0) await post(`${url}/v1/accounts/a${n}/campaigns?name=news.csv`, 'to,text\n+5521900000000,News\n')
  })
  const waiting = accounts * (JOBS_OF_AN_ACCOUNT - 3)
  await until('the due jobs to go', async () => (await getJson(`${url}/v1/status?limit=1`)).totals.open_jobs === waiting, { seconds: 600, every: 2000 })
  return id
}

async function timePages(url, id, parts) {
  const pages = [
    ['The overview', '/', 'messages failed'],
    ['The overview, with 100 accounts', '/?more=1', 'messages failed'],
    ['The newest messages', '/messages', 'Next page'],
    ['A search for a number that every account has written to', '/messages?q=%2B5511900000000', 'Hello'],
    ['A search for a key', '/messages?q=order-7-7', 'Later'],
    ['A search that finds nothing', '/messages?q=11988887777', 'No message found'],
    ['One message', `/messages/${id}`, 'Timeline'],
    ['Unknown jobs', '/triage?state=unknown', '#504'],
    ['Failed jobs', '/triage?state=failed', '#invalid'],
    ['Campaigns', '/campaigns', '1 of 1 sent'],
    ['A new campaign', '/campaigns/new', 'Choose the sheet'],
    ['One campaign', '/accounts/a0/campaigns/news', '1 of 1 sent'],
    ['Accounts', '/accounts', '/accounts/a0'],
    ['One account', '/accounts/a0', 'Right now'],
    ['Keys', '/keys', 'Make a key'],
    ['Opt-outs', '/optouts?account=a0', 'Add people'],
  ]
  const rows = []
  for (const [name, path, text] of pages) {
    const [close, times] = [cpuAccount(parts), []]
    while (times.length < VISITS) times.push(await timed(() => visit(url + path, text)))
    const slowest = Math.max(...times)
    rows.push({ ...row(`${name}: the median and the slowest of ${VISITS} visits`, `${whole(median(times))} ms, ${whole(slowest)} ms`, '≤ 200 ms', slowest <= 200), cpu: close()(VISITS) })
  }
  return rows
}

/** Refreshes the overview as `count` browsers would, for so many milliseconds. Returns how often. */
async function watch(url, count, ms) {
  const visits = range(Math.floor((count * ms) / REFRESH_MS)).map((n) => sleep((n * REFRESH_MS) / count).then(() => visit(`${url}/`, 'messages failed', { 'Ritmo-Live': '1' })))
  await Promise.all([sleep(ms), ...visits])
  return visits.length
}

/** Spans with and without consoles take turns, in an order that cancels a drift in the machine's speed. */
async function timeSending(context, { rig, redis, fleet, sandbox }, url) {
  const [ms, backlog, pairs] = [2000 * context.seconds, 300_000 * context.seconds, []]
  // A rewrite takes one of the cores for many seconds, in whichever span it falls.
  await redis.client.config('SET', 'auto-aof-rewrite-percentage', 0)
  await until('the AOF to be rewritten', async () => (await redis.client.info('persistence')).includes('aof_rewrite_in_progress:0'), { seconds: 120 })
  const delivered = async () => (await getJson(`${sandbox.url}/_score`)).delivered
  const queued = async () => (await getJson(`${url}/v1/status?account=a1`)).accounts[0].counts.queued
  const rate = async (consoles) => {
    let count = -(await delivered())
    const took = await timed(() => watch(url, consoles, ms).then(delivered).then((after) => (count += after)))
    return (1000 * count) / took
  }
  for (const run of range(context.runs)) {
    await fleet.cli('pause', 'a1')
    await fleet.cli('send', '--account', 'a1', '--file', rig.messages(`run${run}`, backlog - (await queued()), run * backlog))
    await fleet.cli('resume', 'a1')
    await sleep(ms / 5)
    const pair = { 0: 0, [CONSOLES]: 0 }
    for (const consoles of run % 2 ? [CONSOLES, 0, 0, CONSOLES] : [0, CONSOLES, CONSOLES, 0]) pair[consoles] += (await rate(consoles)) / 2
    assert.ok((await queued()) > JOBS_OF_AN_ACCOUNT, 'the backlog must outlast the spans')
    pairs.push({ alone: pair[0], loss: 1 - pair[CONSOLES] / pair[0] })
  }
  const { alone, loss } = median(pairs, (pair) => pair.loss)
  const all = pairs.map((pair) => (100 * pair.loss).toFixed(1)).join(', ')
  return row(`What they cost an account that sends as fast as the machine can (${whole(alone)}/s)`, `${(100 * loss).toFixed(1)}%, the median of ${all}`, '< 5%', loss < 0.05)
}

export function consoles(context) {
  const accounts = context.size(10_000)
  return withFleet(context, { accounts, durable: true, limit: UNBOUND }, async (stage) => {
    const { fleet, server, redis } = stage
    const [api] = await Promise.all([fleet.start('proxy'), fleet.start('worker')])
    const url = await api.urlOf('api')
    const pages = await timePages(url, await fill(url, accounts), { api, server, redis })
    const sending = await timeSending(context, stage, url)
    await fleet.cli('pause', 'a1')

    const [close, ms] = [cpuAccount({ api, server, redis }), 4000 * context.seconds]
    const refreshes = await watch(url, CONSOLES, ms)
    const cpu = close()(refreshes)
    return [
      row('The fleet behind the console', `${whole(accounts)} accounts, ${whole(accounts * JOBS_OF_AN_ACCOUNT)} jobs`),
      ...pages,
      { ...row(`${CONSOLES} open consoles on the overview, with nothing being sent`, `${whole((1000 * refreshes) / ms)} refreshes/s`), cpu },
      sending,
    ]
  })
}
