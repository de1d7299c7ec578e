// `make test-sdks`: every scenario against every SDK, each on a fleet of its own.
import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { test } from 'node:test'
import { promisify } from 'node:util'
import { Ritmo } from 'ritmo'
import { Fleet } from '../../bench/lib/fleet.mjs'
import { python, pythonEnv, Rig } from '../../bench/lib/rig.mjs'
import { Driver, drivers } from './drivers.mjs'
import { nodeCases } from './node-cases.mjs'
import { certificate, Provider } from './provider.mjs'
import { outages, scenarios } from './scenarios.mjs'

const API_KEY = 'k'.repeat(32)
const PROVIDERS = `
[providers.hourly]
limits = ["1/1h"]

[providers.slow]
limits = ["1/3s"]

[providers.chats]
limits = ["10/1s"]
scopes.chat = { key = "body:/chat", limits = ["1/1h"] }
answers = [
  { status = [200], pointer = "/status", equals = ["1"], means = "throttled" },
  { status = [400], header = "location", contains = ["secret"], means = "throttled" },
]
`

/** Two coordinators and a worker, and a third coordinator with TLS and a key. */
async function startFleet(rig, provider, tls) {
  const env = {
    // Strict pacing holds however busy this machine is.
    RITMO_PROVIDERS__ZAPSTER__PACING: 'strict',
    OTEL_EXPORTER_OTLP_ENDPOINT: provider.url,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf',
    OTEL_BSP_SCHEDULE_DELAY: '100',
  }
  const settings = { redis: await rig.redis({ durable: true }), baseUrl: provider.url, limit: '10/1s', accounts: 2, tables: PROVIDERS }
  const fleet = new Fleet(rig, { ...settings, env })
  await fleet.startMany('coordinator', 2)
  await fleet.start('worker')
  const guards = {
    RITMO_COORDINATOR__TLS__CERT_FILE: tls.certFile,
    RITMO_COORDINATOR__TLS__KEY_FILE: tls.keyFile,
    RITMO_AUTH__KEYS__APP__KEY: API_KEY,
    RITMO_AUTH__KEYS__APP__ROLES: 'permits',
  }
  const { url } = await new Fleet(rig, { ...settings, env: { ...env, ...guards } }).start('coordinator')
  return { fleet, guarded: { urls: `https://localhost:${new URL(url).port}`, api_key: API_KEY, ca: tls.cert } }
}

const onStage = (t, run) => Rig.run(async (rig) => {
  const [provider, tls] = [new Provider(), certificate(rig.dir)]
  await provider.start()
  t.after(() => provider.stop())
  await run({ provider, tls, ...(await startFleet(rig, provider, tls)) })
})

async function runCases(t, { provider, fleet }) {
  const ritmo = new Ritmo({ urls: fleet.urls })
  for (const [name, run] of Object.entries(nodeCases)) {
    await t.test(`Node: ${name}`, { timeout: 90_000 }, () => run({ ritmo, provider, pacing: { provider: 'zapster', token: name } }))
  }
  await ritmo.close()
  const env = { ...pythonEnv, RITMO_COORDINATOR__URLS: fleet.urls, PROVIDER_URL: provider.url }
  await t.test('Python', () => promisify(execFile)(python, [join(import.meta.dirname, 'python_cases.py')], { env, timeout: 180_000 }))
}

async function runAll(t, { provider, tls, fleet, guarded }, { command, lacks }) {
  const driver = new Driver(command, fleet.urls, tls.certFile)
  t.after(() => driver.child.kill('SIGKILL'))
  const play = ({ name, need, run }) => lacks.includes(need) || t.test(name, { timeout: 90_000 }, () => {
    const call = (text, fields) => driver.run('call', { provider: 'zapster', token: name, max_wait: 30, url: provider.url, text, ...fields })
    return run({ call, driver, provider, fleet, guarded, tls })
  })
  await Promise.all(scenarios.map(play))
  for (const outage of outages) await play(outage)
}

test('the SDKs', { concurrency: 4 }, (all) => Promise.all([
  ...Object.entries(drivers).map(([name, driver]) =>
    all.test(name, { concurrency: true }, (t) => onStage(t, (stage) => runAll(t, stage, driver)))),
  all.test("each language's own cases", { concurrency: 1 }, (t) => onStage(t, (stage) => runCases(t, stage))),
]))
