// The outbox on Redis as production has it: with a replica, far away or on a slow disk, or on `everysec`.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Fleet } from '../lib/fleet.mjs'
import { getJson, range, Rig } from '../lib/rig.mjs'
import { cpuAccount, load, row, startSandbox, whole } from './measure.mjs'

const ACCOUNTS = 400
const WARM_UP_SECONDS = 5
const PLACES = { '20 ms away': { roundTripMs: 20 }, 'with 5 ms fsyncs': { fsyncMs: 5 } }
/** Enough for 25,000 messages a second through the warm-up and a measured span of 5 s. */
const MOST_JOBS_A_SECOND = 25_000

/** The environment in which each fsync of Redis takes so long. */
function slowDisk(rig, ms) {
  const library = join(rig.dir, 'slow-disk.so')
  const input = `int usleep(unsigned); int fdatasync(int file) { return usleep(${1000 * ms}); }`
  execFileSync('cc', ['-shared', '-fPIC', '-xc', '-o', library, '-'], { input })
  return { LD_PRELOAD: library }
}

/** A primary and its replica, both fsyncing every write, and the port at which Ritmo reaches them. */
async function replicatedRedis(rig, { roundTripMs, fsyncMs }) {
  const settings = { durable: true, env: fsyncMs && slowDisk(rig, fsyncMs) }
  const redis = await rig.redis(settings)
  const replica = await rig.replicaOf(redis, settings)
  const port = roundTripMs ? Number(await rig.node('speed/distance.mjs', [redis.port, roundTripMs]).line(0)) : redis.port
  return { redis, replica, port }
}

/** What `accounts` backlogged accounts of `perSecond` each deliver, through two coordinators and two workers. */
function sending(place, { accounts, perSecond, seconds }) {
  return Rig.run(async (rig) => {
    const limit = `${perSecond}/1s`
    const [{ redis, replica, port }, provider] = [await replicatedRedis(rig, place), await startSandbox(rig, limit)]
    const fleet = new Fleet(rig, { redis: { port }, baseUrl: provider.url, limit, accounts })
    const server = await fleet.startMany('coordinator', 2)
    const backlog = Math.ceil(Math.min(perSecond, MOST_JOBS_A_SECOND / accounts) * (WARM_UP_SECONDS + seconds + 3))
    const [file, unfilled] = [rig.messages('campaign', backlog), range(accounts)]
    await Promise.all(range(16).map(async () => {
      while (unfilled.length > 0) await fleet.cli('send', '--account', `a${unfilled.pop()}`, '--file', file)
    }))

    const worker = await fleet.startMany('worker', 2)
    const score = async () => ({ ...(await getJson(`${provider.url}/_score`)), at: performance.now() })
    await sleep(1000 * WARM_UP_SECONDS)
    const [close, before] = [cpuAccount({ worker, server, redis, replica, provider }), await score()]
    await sleep(1000 * seconds)
    const after = await score()
    const count = after.delivered - before.delivered
    assert.equal(after.duplicates, 0)
    assert(after.delivered < accounts * backlog, 'the backlog ran out')
    const [rate, offered] = [(1000 * count) / (after.at - before.at), accounts * perSecond]
    return { rate, offered, throttled: after.throttled - before.throttled, cpu: close()(count) }
  })
}

export async function replicated(context) {
  const rows = []
  for (const [where, place] of Object.entries(PLACES)) {
    for (const [accounts, perSecond] of [[context.size(ACCOUNTS), 3], [1, 80]]) {
      const { rate, offered, throttled, cpu } = await sending(place, { accounts, perSecond, seconds: 4 * context.seconds })
      const what = `${accounts} account${accounts > 1 ? 's' : ''} at ${perSecond}/1s, on a replicated Redis ${where}`
      rows.push({ ...row(what, `${((100 * rate) / offered).toFixed(1)}% of the limit, ${throttled} 429s`, '≥ 90%', rate >= 0.9 * offered), cpu })
    }
  }
  return rows
}

/** Doubles the limits until the machine falls behind them, then sets them to ten times the best rate. */
export async function overload(context) {
  const [accounts, rows] = [context.size(ACCOUNTS), []]
  for (const [where, place] of Object.entries(PLACES)) {
    const offer = (total) => sending(place, { accounts, perSecond: Math.ceil(total / accounts), seconds: context.seconds })
    const runs = [await offer(4000)]
    while (runs.at(-1).rate >= 0.6 * runs.at(-1).offered) runs.push(await offer(2 * runs.at(-1).offered))
    const peak = Math.max(...runs.map(({ rate }) => rate))
    const { rate, offered, cpu } = await offer(10 * peak)
    const figure = `${whole(rate)}/s, ${whole((100 * rate) / peak)}% of the peak of ${whole(peak)}/s`
    rows.push({ ...row(`${accounts} accounts with limits of ${whole(offered)}/s in all, on a replicated Redis ${where}`, figure, '≥ 80%', rate >= 0.8 * peak), cpu })
  }
  return rows
}

export function everysec(context) {
  const what = 'The slowest enqueue of 100 callers on `appendfsync everysec`'
  return Rig.run(async (rig) => {
    const redis = await rig.redis({ durable: true })
    await redis.client.config('SET', 'appendfsync', 'everysec')
    const [known] = await redis.client.command('INFO', 'waitaof')
    if (!known) return [row(what, 'not run: it needs Redis 7.2 or later in BENCH_REDIS_SERVER')]
    const fleet = new Fleet(rig, { redis, accounts: 1 })
    const server = await fleet.start('coordinator')
    const run = await load(rig, 'enqueue', { urls: fleet.urls, seconds: context.seconds, callers: 100 }, { server, redis })
    return [row(what, `${(run.max_us / 1e6).toFixed(2)} s`, '≤ 2 s', run.max_us <= 2e6)]
  })
}
