// BullMQ doing the outbox's work: the same Zapster send for each job, with no limit.
// Usage: node bullmq.mjs work REDIS_PORT URL CONCURRENCY | node bullmq.mjs enqueue REDIS_PORT COUNT
import { once } from 'node:events'
import { Agent, request } from 'node:http'
import { json } from 'node:stream/consumers'
import { Queue, Worker } from 'bullmq'

const [role, port, argument, concurrency] = process.argv.slice(2)
const connection = { host: '127.0.0.1', port: Number(port) }
/** As the CLI's enqueues. */
const BULK = 1000

// node:http costs far less CPU than fetch.
const agent = new Agent({ keepAlive: true })
const headers = { authorization: 'Bearer token-0', 'x-instance-id': 'i', 'content-type': 'application/json' }

async function send({ data }) {
  const [res] = await once(request(`${argument}/v1/wa/messages`, { method: 'POST', agent, headers }).end(JSON.stringify(data)), 'response')
  const body = await json(res)
  if (res.statusCode !== 200) throw new Error(`the send got ${res.statusCode}`)
  return body.message_id
}

if (role === 'work') {
  await new Worker('send', send, { connection, concurrency: Number(concurrency) }).waitUntilReady()
  console.log('ready')
} else {
  const queue = new Queue('send', { connection })
  await queue.waitUntilReady()
  console.log('ready')
  const job = (n) => ({ name: 'send', data: { recipient: `${5511900000000 + n}`, text: `Your order ${n} has shipped` } })
  for (let from = 0; from < Number(argument); from += BULK) {
    await queue.addBulk(Array.from({ length: Math.min(BULK, argument - from) }, (_, n) => job(from + n)))
  }
}
