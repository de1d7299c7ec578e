// A BullMQ worker that sends under the fleet's limit. It queues five messages, and stops when they are done.
import { Queue, QueueEvents, UnrecoverableError, Worker } from 'bullmq'
import { Ritmo, RitmoError } from 'ritmo'

const { ZAPSTER_URL, ZAPSTER_TOKEN, ZAPSTER_INSTANCE, RECIPIENT, QUEUE_URL = 'redis://127.0.0.1:6379' } = process.env
const connection = { url: QUEUE_URL }
const fetch = new Ritmo().fetch({ provider: 'zapster', token: ZAPSTER_TOKEN })

async function send(job) {
  const response = await fetch(`${ZAPSTER_URL}/v1/wa/messages`, {
    method: 'POST',
    headers: { authorization: `Bearer ${ZAPSTER_TOKEN}`, 'x-instance-id': ZAPSTER_INSTANCE, 'content-type': 'application/json' },
    body: JSON.stringify(job.data),
  }).catch((error) => {
    // After Ritmo's own error nothing was sent, so BullMQ may try again. After any other, the message may have arrived.
    throw error instanceof RitmoError ? error : new UnrecoverableError(`it may have been sent: ${error.message}`)
  })
  const answer = await response.text().catch(() => '')
  if (response.status === 429) throw new Error('the provider still asks for a wait')
  if (!response.ok) throw new UnrecoverableError(`the provider answered ${response.status}`)
  return answer
}

// It needs no `limiter`. A job whose worker died may have been sent, so it fails and is not run again.
const worker = new Worker('messages', send, { connection, concurrency: 10, maxStalledCount: 0 })

const [queue, events] = [new Queue('messages', { connection }), new QueueEvents('messages', { connection })]
await events.waitUntilReady()
const opts = { attempts: 5, backoff: { type: 'exponential', delay: 5000 } }
const jobs = await queue.addBulk([0, 1, 2, 3, 4].map((n) => ({ name: 'send', data: { recipient: RECIPIENT, text: `Hello from BullMQ ${n}` }, opts })))
for (const job of jobs) console.log(await job.waitUntilFinished(events))
await Promise.all([worker.close(), queue.close(), events.close()])
