// What the browser visits: `ritmo up` with a Redis and the sandbox, and another site beside it.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { createServer } from 'node:http'
import { Fleet, listening } from '../../bench/lib/fleet.mjs'
import { listen } from '../../bench/lib/ports.mjs'
import { until } from '../../bench/lib/process.mjs'
import { getJson } from '../../bench/lib/rig.mjs'

export const ADMIN_KEY = 'k'.repeat(32)
const LIMIT = '20/1s'

export class Stage {
  /** The page that the other site serves. That site also stands for Jaeger and its collector. */
  otherPage = ''

  static async start(rig) {
    const stage = new Stage()
    const other = createServer((request, response) => {
      request.resume().on('end', () => response.setHeader('content-type', 'text/html').end(request.method === 'GET' ? stage.otherPage : ''))
    })
    stage.otherPort = await listen(other.unref())
    stage.jaeger = `http://127.0.0.1:${stage.otherPort}`
    stage.redis = await rig.redis({ durable: true })
    stage.sandbox = await listening(rig, 'sandbox', ['sandbox', '--listen', '127.0.0.1:0', '--limit', LIMIT])
    const env = {
      RITMO_AUTH__KEYS__ADMIN__KEY: ADMIN_KEY,
      RITMO_AUTH__KEYS__ADMIN__ROLES: 'admin',
      RITMO_API__JAEGER_URL: stage.jaeger,
      RITMO_WORKER__NAME: 'worker-1',
      RITMO_WORKER__SEALING_KEY_FILES: rig.write('sealing.key', randomBytes(32).toString('hex')),
      // Strict pacing meets no 429 but those that a test asks for, however busy this machine is.
      RITMO_PROVIDERS__ZAPSTER__PACING: 'strict',
      OTEL_EXPORTER_OTLP_ENDPOINT: stage.jaeger,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf',
    }
    stage.server = await new Fleet(rig, { redis: stage.redis, baseUrl: stage.sandbox.url, limit: LIMIT, env }).start('up')
    stage.url = await stage.server.urlOf('api')
    return stage
  }

  /** Calls the HTTP API as an admin. */
  async api(method, path, body) {
    const answer = await fetch(`${this.url}/v1/${path}`, { method, body: body && JSON.stringify(body), headers: { authorization: `Bearer ${ADMIN_KEY}` } })
    assert.ok(answer.ok, `${method} ${path}: ${await answer.clone().text()}`)
    return answer.json()
  }

  async addAccount(name, token = `${name}-token`) {
    await this.api('PUT', `accounts/${name}`, { provider: 'zapster', instance: `${name}-phone`, token })
  }

  async addKey(name, roles, accounts) {
    return (await this.api('POST', 'keys', { name, roles, accounts })).secret
  }

  /** Has the sandbox tell these accounts, and no others, that their messages were delivered and read. */
  async postReceiptsTo(accounts) {
    const key = await this.addKey('receipts', ['receipts'], accounts)
    const receipts = accounts.map((name) => `${name}-phone=${this.url}/v1/receipts/${name}/${key}`)
    assert.ok((await fetch(`${this.sandbox.url}/_change`, { method: 'POST', body: JSON.stringify({ receipts }) })).ok)
  }

  /** Queues a message, and returns its job once `isReady` says so. */
  async send(account, message, isReady = ({ state }) => !['queued', 'sending'].includes(state)) {
    return this.awaitJob((await this.api('POST', `accounts/${account}/messages`, message)).job_id, isReady)
  }

  job(id) {
    return this.api('GET', `jobs/${id}`)
  }

  awaitJob(id, isReady) {
    return until(`the job ${id}`, () => this.job(id).then((job) => isReady(job) && job), { every: 100 })
  }

  /** What has reached a phone from an account. */
  async deliveries(account) {
    return (await getJson(`${this.sandbox.url}/_log`)).filter(({ delivered, instance }) => delivered && instance === `${account}-phone`)
  }
}
