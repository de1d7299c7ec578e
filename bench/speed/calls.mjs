// Makes paced calls that do nothing, in one process. It prints a line at each end of the measured span, and then its count.
// Usage: node calls.mjs ritmo|bottleneck COORDINATORS|REDIS_PORT CALLERS SECONDS
import { setTimeout as sleep } from 'node:timers/promises'

const WARM_UP = 2
const [kind, where, callers, seconds] = process.argv.slice(2)

const limiters = {
  async ritmo() {
    const { Ritmo } = await import('ritmo')
    const [ritmo, pacing] = [new Ritmo({ urls: where }), { provider: 'zapster', token: 'token' }]
    return () => ritmo.pace(pacing, async (permit) => {
      permit.writing()
      return { status: 200, headers: [] }
    })
  },
  async bottleneck() {
    const [{ default: Bottleneck }, { default: Redis }] = [await import('bottleneck'), await import('ioredis')]
    const connection = new Bottleneck.IORedisConnection({ Redis, clientOptions: { host: '127.0.0.1', port: Number(where) } })
    const limiter = new Bottleneck({ id: 'token', connection, reservoir: 1e9, reservoirRefreshAmount: 1e9, reservoirRefreshInterval: 3_600_000 })
    return () => limiter.schedule(async () => {})
  },
}

const call = await limiters[kind]()
let done = 0
Array.from({ length: Number(callers) }, async () => {
  for (; ; done++) await call()
})

await sleep(1000 * WARM_UP)
const [before, began] = [done, performance.now()]
console.log('began')
await sleep(1000 * Number(seconds))
const count = done - before
console.log(`ended\n${JSON.stringify({ count, per_second: (1000 * count) / (performance.now() - began) })}`)
