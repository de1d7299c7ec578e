// Campaigns of a million rows: workbooks, a batch's pause and hours, and opt-outs.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { until } from '../lib/process.mjs'
import { getJson, range } from '../lib/rig.mjs'
import { swollenWorkbook, workbook } from '../lib/workbook.mjs'
import { median, row, timed, UNBOUND, whole, withFleet } from './measure.mjs'

const OUTBOX = { accounts: 1, durable: true }
const URGENT_TO = '5521900000000'
const MINUTE = 60_000

/** Runs a command, and gives its time and its peak memory. */
async function measured(command) {
  const [ms, mib] = await Promise.all([timed(() => command.closed), command.followPeakMib()])
  return { command, seconds: ms / 1000, mib, figure: `${(ms / 1000).toFixed(2)} s, CLI ${whole(mib)} MiB` }
}

export async function workbooks(context) {
  const count = context.size(1_000_000)
  const people = range(count).map((n) => [`Maria da Silva ${n}`, 5511900000000 + n, new Date(Date.UTC(2027, 2, 1 + (n % 28)))])
  const rows = [['Nome', 'Telefone', 'Data'], ...people]
  const shown = (cell) => (cell instanceof Date ? cell.toISOString().slice(0, 10).split('-').reverse().join('/') : cell)
  const send = (name, content, then) => withFleet(context, OUTBOX, async ({ rig, fleet }) => {
    const run = await measured(fleet.spawn('send', '--account', 'a0', '--file', rig.write(name, content), '--text', 'Olá {Nome}, até {Data}', '--json'))
    return { ...run, ...(await then(run.command, rig, fleet)) }
  })
  const queuedAll = async (command) => {
    const { queued, preview } = JSON.parse(await command.output())
    assert.deepEqual([queued, preview[0].text], [count, 'Olá Maria da Silva 0, até 01/03/2027'])
  }

  const csv = await send('list.csv', rows.map((cells) => `${cells.map(shown).join(',')}\n`).join(''), queuedAll)
  const xlsx = await send('list.xlsx', workbook(rows), async (command, rig, fleet) => {
    await queuedAll(command)
    const results = await measured(fleet.spawn('jobs', 'export', '--account', 'a0', '--batch', 'list', `${rig.dir}/results.xlsx`, '--json'))
    assert.equal(JSON.parse(await results.command.output()).rows, count)
    return { results }
  })
  const swollen = await send('swollen.xlsx', swollenWorkbook(3072), (command) => assert.match(command.stderr, /more than 2 GiB unpacked/))
  return [
    row(`Queueing a CSV file of ${whole(count)} rows, with placeholders`, csv.figure),
    row('The same as a workbook', xlsx.figure, '≤ 2x, < 500 MiB', xlsx.seconds <= 2 * csv.seconds && xlsx.mib < 500),
    row('Exporting its results as a workbook', xlsx.results.figure),
    row('Refusing a workbook that unpacks to 3 GiB', swollen.figure, '≤ 1 s, < 100 MiB', swollen.seconds <= 1 && swollen.mib < 100),
  ]
}

export function steering(context) {
  const count = context.size(1_000_000)
  return withFleet(context, { ...OUTBOX, limit: '50/1s' }, async ({ rig, fleet, sandbox }) => {
    const log = () => getJson(`${sandbox.url}/_log`)
    const sent = async () => (await log()).filter(({ to }) => to !== URGENT_TO).length
    const untilMore = (before) => until('the batch to go on', async () => (await sent()) > before, { every: 5 })
    let codes = 0
    const urgent = () => timed(async () => {
      const text = `code ${codes++}`
      await fleet.cli('send', '--account', 'a0', '--to', URGENT_TO, '--text', text, '--priority', 'urgent')
      await until('the urgent message', async () => (await log()).some((arrival) => arrival.text === text), { every: 5 })
    })
    /** How long after its start `stop` lets the batch's last message through. */
    const stopping = async (stop) => {
      const began = performance.now()
      let [last, lastAt, isDone] = [await sent(), began, false]
      const stopped = stop().then(() => (isDone = true))
      while (!isDone || performance.now() - lastAt < 1500) {
        const now = await sent()
        if (now > last) [last, lastAt] = [now, performance.now()]
        assert(lastAt - began < MINUTE, 'the batch must stop')
        await sleep(5)
      }
      await stopped
      return lastAt - began
    }
    const batch = ['a0', '--batch', 'campaign']
    await fleet.cli('send', '--account', 'a0', '--file', rig.messages('campaign', count))
    await fleet.start('worker')
    await untilMore(50)

    const [usual, during] = [[await urgent(), await urgent(), await urgent()], []]
    const paused = await stopping(() => Promise.all([fleet.cli('pause', ...batch), urgent().then((ms) => during.push(ms))]))
    const before = await sent()
    const [resumed, , withResume] = await Promise.all([timed(() => untilMore(before)), fleet.cli('resume', ...batch), urgent()])

    const opensAt = Math.ceil((Date.now() + 5000) / MINUTE) * MINUTE
    const hours = [opensAt, opensAt + 60 * MINUTE].map((time) => new Date(time).toISOString().slice(11, 16)).join('-')
    await stopping(() => fleet.cli('hours', ...batch, hours, '--tz', 'UTC'))
    const closed = await sent()
    await sleep(opensAt - Date.now() - 100)
    assert.equal(await sent(), closed, 'nothing may go outside the hours')
    const [opened, withOpening] = await Promise.all([untilMore(closed).then(() => Date.now() - opensAt), sleep(opensAt - Date.now()).then(urgent)])

    const within = (what, ms) => row(what, `${whole(ms)} ms`, '≤ 1 s', ms <= 1000)
    return [
      within(`Pausing a batch of ${whole(count)} jobs at 50/1s, until its last message`, paused),
      within('Resuming it, until its next message', resumed),
      within('Its hours opening, until its next message', opened),
      within(`An urgent message at each of those moments, slowest (otherwise ${whole(Math.max(...usual))} ms)`, Math.max(...during, withResume, withOpening)),
    ]
  })
}

export async function optouts(context) {
  const [count, listed] = [context.size(30_000), context.size(1_000_000)]
  const redisMicros = (size) => withFleet(context, { ...OUTBOX, limit: UNBOUND }, async ({ rig, fleet, sandbox, redis }) => {
    if (size > 0) assert.equal((await fleet.cli('optout', 'import', '--account', 'a0', rig.messages('stop', size, count))).changed, size)
    const times = []
    for (const n of range(context.runs)) {
      await fleet.cli('send', '--account', 'a0', '--file', rig.messages('campaign', count), '--batch', `run ${n}`)
      const [before, worker] = [redis.cpu(), await fleet.start('worker')]
      await until('every delivery', async () => (await getJson(`${sandbox.url}/_score`)).delivered >= (n + 1) * count, { seconds: 600 })
      times.push((1e6 * (redis.cpu() - before)) / count)
      await worker.stop('SIGTERM')
    }
    return median(times)
  })
  const [none, one, many] = [await redisMicros(0), await redisMicros(1), await redisMicros(listed)]
  const figure = [none, one, many].map((micros) => `${micros.toFixed(1)} µs`).join(', ')
  return [row(`Redis's time to claim and settle a job, with 0, 1 and ${whole(listed)} opt-outs`, figure, 'about as long (1.1x)', many <= 1.1 * none)]
}
