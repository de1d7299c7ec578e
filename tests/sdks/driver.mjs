// Does what the scenarios ask with the Node SDK. drivers.mjs describes the commands.
// Usage: node driver.mjs fetch|axios
import { createInterface } from 'node:readline'
import { context, trace } from '@opentelemetry/api'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import axios from 'axios'
import { Ritmo, RitmoError } from 'ritmo'

context.setGlobalContextManager(new AsyncLocalStorageContextManager())
const shared = new Ritmo()

const posts = {
  async fetch(ritmo, pacing, url, text, signal) {
    const response = await ritmo.fetch(pacing)(url, { method: 'POST', body: new Blob([text]).stream(), duplex: 'half', signal })
    return { status: response.status, body: await response.text() }
  },
  async axios(ritmo, pacing, url, text, signal) {
    const client = axios.create({ responseType: 'text', validateStatus: null, ...ritmo.axios(pacing) })
    const { status, data } = await client.post(url, text, { signal }).catch((error) => Promise.reject(error.cause ?? error))
    return { status, body: data }
  },
}

const commands = {
  call(ritmo, { provider, token, instance, scoped, max_wait, url, text, leave_after }) {
    const signal = leave_after && AbortSignal.timeout(1000 * leave_after)
    const pacing = { provider, token, instance, maxWait: max_wait }
    return posts[process.argv[2]](ritmo, scoped ? ({ body }) => ({ ...pacing, scopes: { chat: body } }) : pacing, url, text, signal)
  },
  async send(ritmo, { account, to, text, key }) {
    const { id, alreadyThere } = await ritmo.send(account, { to, text, key })
    return { job: id, already_there: alreadyThere }
  },
  async wait(ritmo, { job }) {
    const { state, messageId } = await ritmo.wait(job)
    return { state, message_id: messageId }
  },
  async events(ritmo, { account, after, count }) {
    const events = []
    for await (const { cursor, type, job } of ritmo.events(account, { after })) {
      if (events.push({ cursor, type, key: job.key }) === count) return { events }
    }
  },
}

async function run({ command, urls, api_key, ca, trace_id, ...fields }) {
  const ritmo = urls ? new Ritmo({ urls, apiKey: api_key, tls: ca && { ca } }) : shared
  const span = { traceId: trace_id ?? '0'.repeat(32), spanId: '1'.repeat(16), traceFlags: 1 }
  try {
    return await context.with(trace.setSpanContext(context.active(), span), () => commands[command](ritmo, fields))
  } catch (error) {
    return { error: error instanceof RitmoError ? error.name : 'other', message: error.message, retry_after: error.retryAfter }
  }
}

for await (const line of createInterface(process.stdin)) {
  const { id, ...command } = JSON.parse(line)
  run(command).then((result) => console.log(JSON.stringify({ id, ...result })))
}
