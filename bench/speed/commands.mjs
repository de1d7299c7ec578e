// Start-up, single commands, and what tracing costs.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { Fleet } from '../lib/fleet.mjs'
import { range } from '../lib/rig.mjs'
import { latency, median, rate, row, timed, UNBOUND, withFleet } from './measure.mjs'
import { deliverFile } from './outbox.mjs'
import { withProxy } from './proxy.mjs'

const ACCOUNT = { accounts: 1, durable: true, limit: UNBOUND }
const sendOne = (n, ...more) => ['send', '--account', 'a0', '--to', '5511900000000', '--text', `Hello ${n}`, ...more]

/** The line for the median of some timings. */
async function typical(what, times, measure) {
  const all = []
  for (const n of range(times)) all.push(await measure(n))
  return row(what, `${median(all).toFixed(1)} ms`)
}

export function startup(context) {
  return withFleet(context, ACCOUNT, async ({ rig, fleet, sandbox }) => {
    const untilReady = (inFleet, ...args) => async () => {
      let server
      const ms = await timed(async () => (server = await inFleet().start(...args)))
      await server.stop('SIGTERM')
      return ms
    }
    const rows = []
    for (const role of ['worker', 'proxy', 'coordinator']) rows.push(await typical(`\`ritmo ${role}\` until ready`, 7, untilReady(() => fleet, role)))
    const alone = () => new Fleet(rig, { baseUrl: sandbox.url, accounts: 1 })
    return [...rows, await typical('`ritmo up` with its private Redis, until ready', 7, untilReady(alone, 'up', '--data-dir', join(rig.dir, 'data')))]
  })
}

export function cli(context) {
  return withFleet(context, ACCOUNT, async ({ fleet }) => {
    await fleet.start('worker')
    const { job_id } = await fleet.cli(...sendOne('first'))
    const commands = {
      '--version': () => ['--version'],
      send: sendOne,
      'send --wait': (n) => sendOne(`again ${n}`, '--wait'),
      status: () => ['status'],
      'jobs list': () => ['jobs', 'list'],
      'jobs show': () => ['jobs', 'show', job_id],
      pause: () => ['pause', 'a0'],
      resume: () => ['resume', 'a0'],
      limit: () => ['limit', 'a0', '5/1s'],
      check: () => ['check'],
    }
    const rows = []
    for (const [name, args] of Object.entries(commands)) rows.push(await typical(`\`ritmo ${name}\``, 15, (n) => timed(() => fleet.spawn(...args(n)).output())))
    return rows
  })
}

export async function tracing(context) {
  let exports = 0
  const collector = createServer((req, res) => req.resume().on('end', () => res.end(() => exports++))).listen(0, '127.0.0.1').unref()
  await once(collector, 'listening')
  const on = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}`, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf' }
  const rows = []
  for (const [state, env] of [['off', {}], ['on for every message', on]]) {
    const paced = await withProxy(context, { limit: UNBOUND, env }, ({ through }) => through({ callers: 1 }))
    rows.push(
      rate(`Outbox, tracing ${state}`, await deliverFile(context, context.size(10_000), env)),
      { ...row(`Proxy with one caller, tracing ${state}`, latency(paced)), cpu: paced.cpu },
      await withFleet(context, { ...ACCOUNT, env }, ({ fleet }) => typical(`\`ritmo send\`, tracing ${state}`, 15, (n) => timed(() => fleet.cli(...sendOne(n))))),
    )
    assert.equal(exports > 0, env === on, 'spans must be exported when tracing is on, and only then')
  }
  return rows
}
