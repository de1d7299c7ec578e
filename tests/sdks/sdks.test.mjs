// `make test-sdks`: every scenario against every SDK, each on a fleet of its own.
import { test } from 'node:test'
import { Fleet } from '../../bench/lib/fleet.mjs'
import { Rig } from '../../bench/lib/rig.mjs'
import { Driver, drivers } from './drivers.mjs'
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
answers = [{ status = [200], pointer = "/status", equals = ["1"], means = "throttled" }]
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

async function runAll(t, rig, { command, lacks }) {
  const [provider, tls] = [new Provider(), certificate(rig.dir)]
  await provider.start()
  t.after(() => provider.stop())
  const { fleet, guarded } = await startFleet(rig, provider, tls)
  const driver = new Driver(command, fleet.urls, tls.certFile)
  t.after(() => driver.child.kill('SIGKILL'))
  const play = ({ name, need, run }) => lacks.includes(need) || t.test(name, { timeout: 90_000 }, () => {
    const call = (text, fields) => driver.run('call', { provider: 'zapster', token: name, max_wait: 30, url: provider.url, text, ...fields })
    return run({ call, driver, provider, fleet, guarded, tls })
  })
  await Promise.all(scenarios.map(play))
  for (const outage of outages) await play(outage)
}

test('the SDKs', { concurrency: 3 }, (all) => Promise.all(Object.entries(drivers).map(([name, driver]) =>
  all.test(name, { concurrency: true }, (t) => Rig.run((rig) => runAll(t, rig, driver))))))
