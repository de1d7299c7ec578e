// One worker replica built on a peer library, kept backlogged on every token until it is stopped.
// Usage: node peer.mjs PEER PROVIDER URL REDIS_PORT TOKENS
import { setTimeout as sleep } from 'node:timers/promises'
import Redis from 'ioredis'
import { providers } from './providers.mjs'
import { post } from './send.mjs'

const [peer, providerName, url, redisPort, tokenCount] = process.argv.slice(2)
const { limit, window, sendPath } = providers[providerName]
const redis = { host: '127.0.0.1', port: Number(redisPort) }
const gap = (1000 * window) / limit
const CALLERS = 3

/** Sends one message. `wait` is 0 when it passed, else the milliseconds that the provider asked for. */
async function send(token) {
  const res = await post(url + sendPath.replace(':instance', 'i'), token)
  await res.text()
  const header = (name) => Number(res.headers.get(name) ?? res.headers.get(`x-${name}`))
  const reset = 1000 * Number(res.headers.get('x-ratelimit-reset'))
  const wait = res.status === 429 ? Math.max(1000 * header('retry-after'), reset - Date.now(), 1000) : 0
  return { wait }
}

/** Callers that go through `paced` and, after a 429, wait as told plus jitter. */
function callers(paced) {
  for (let n = 0; n < CALLERS; n++) {
    ;(async () => {
      for (;;) {
        const { wait } = await paced()
        if (wait) await sleep(wait + Math.random() * 250)
      }
    })()
  }
}

// Each library is loaded only by its own peer, since loading is most of a run's CPU.
const shared = {}
const viaBottleneck = (options, clustered = true) => async (token) => {
  const { default: Bottleneck } = await import('bottleneck')
  const connection = clustered && (shared.bottleneck ??= new Bottleneck.IORedisConnection({ Redis, clientOptions: redis }))
  const limiter = new Bottleneck({ ...options, ...(clustered && { id: token, connection }) })
  callers(() => limiter.schedule(() => send(token)))
}

const viaBullMq = (limiter) => async (token) => {
  const { Queue, Worker } = await import('bullmq')
  const queue = new Queue(token, { connection: redis })
  await queue.addBulk(Array.from({ length: 100 }, () => ({ name: 'send', data: {} })))
  const job = async () => {
    const { wait } = await send(token)
    if (!wait) return
    await queue.rateLimit(wait)
    throw Worker.RateLimitError()
  }
  new Worker(token, job, { connection: redis, concurrency: CALLERS, limiter })
}

// The settings that Zapster's page recommends, scaled to the provider's limit.
const recommended = {
  maxConcurrent: 3, minTime: Math.ceil(gap),
  reservoir: limit, reservoirRefreshAmount: limit, reservoirRefreshInterval: window * 1000,
}

const peers = {
  'bottleneck-local': viaBottleneck(recommended, false),
  'bottleneck': viaBottleneck(recommended),
  'bottleneck-even': viaBottleneck({ minTime: Math.ceil(gap) }),
  'bottleneck-margin': viaBottleneck({ minTime: Math.round(gap * 1.05) }),
  'bullmq': viaBullMq({ max: limit, duration: window * 1000 }),
  'bullmq-margin': viaBullMq({ max: 1, duration: Math.round(gap * 1.05) }),
  'flexible': async (token) => {
    const { default: flexible } = await import('rate-limiter-flexible')
    const storeClient = (shared.redis ??= new Redis(redis))
    const queue = new flexible.RateLimiterQueue(new flexible.RateLimiterRedis({ storeClient, points: limit, duration: window }))
    callers(() => queue.removeTokens(1, token).then(() => send(token)))
  },
}

for (let n = 0; n < Number(tokenCount); n++) {
  await peers[peer](`token-${n}`)
  if (n === 0) console.log('started')
  await sleep(37) // independent accounts do not start in step
}
