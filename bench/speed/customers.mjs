// Accounts that come, change and go through the HTTP API while the fleet runs.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { until } from '../lib/process.mjs'
import { getJson, inTurns, range } from '../lib/rig.mjs'
import { cpuAccount, median, row, timed, whole, withFleet } from './measure.mjs'

const LIMIT = 3

/** Starts a worker with a sealing key, and the API. Its calls go to `/v1/accounts/PATH`. */
async function serve({ rig, fleet }) {
  fleet.env.RITMO_WORKER__SEALING_KEY_FILES = rig.write('sealing.key', randomBytes(32).toString('hex'))
  const [worker, proxy] = [await fleet.start('worker'), await fleet.start('proxy')]
  const url = await proxy.urlOf('api')
  const call = async (method, path, body) => {
    const answer = await fetch(`${url}/v1/accounts/${path}`, { method, body: body && JSON.stringify(body) })
    const text = await answer.text()
    assert.ok(answer.ok, `${method} ${path}: ${text}`)
  }
  const put = (name, token = `${name}-token`) => call('PUT', name, { provider: 'zapster', instance: name, token })
  return { worker, proxy, call, put }
}

/** The lowest rate of any busy account between two of the sandbox's times, and the longest gap. */
function worstOf(log, names, [from, to]) {
  const times = new Map(names.map((name) => [name, []]))
  for (const { at, instance, delivered } of log) if (delivered && at >= from && at <= to) times.get(instance)?.push(at)
  const gaps = [...times.values()].map((sent) => [...sent, to].map((at, n) => at - (sent[n - 1] ?? from)))
  return { share: Math.min(...[...times.values()].map((sent) => sent.length)) / (LIMIT * (to - from)), gap: Math.max(...gaps.flat()) }
}

export function customers(context) {
  const [names, seconds] = [range(context.size(400)).map((n) => `busy${n}`), 2 * context.seconds]
  return withFleet(context, { coordinators: 2, durable: true }, async (stage) => {
    const { call, put } = await serve(stage)
    const log = () => getJson(`${stage.sandbox.url}/_log`)
    const messages = range(LIMIT * (2 * seconds + 30)).map((n) => ({ to: `+${5511900000000 + n}`, text: 'busy' }))
    await inTurns(names, (name) => put(name))
    await inTurns(names, (name) => call('POST', `${name}/messages`, { messages }))
    await sleep(3000 + 1000 * seconds)

    const [took, rounds] = [{ added: [], rotated: [], removed: [] }, []]
    for (const began = performance.now(); performance.now() - began < 1000 * seconds;) {
      const name = `new${rounds.length}`
      const send = (text) => call('POST', `${name}/messages?wait=10`, { to: '+5511999990000', text })
      took.added.push(await timed(() => put(name).then(() => send('added'))))
      took.rotated.push(await timed(() => put(name, `${name}-next`).then(() => send('rotated'))))
      took.removed.push(await timed(() => call('DELETE', `${name}?purge=true`)))
      rounds.push(name)
    }
    const all = await log()
    const own = all.filter(({ instance, delivered }) => delivered && instance.startsWith('new'))
    const expected = rounds.flatMap((name) => [`added ${name}-token`, `rotated ${name}-next`])
    assert.deepEqual(own.map(({ text, token }) => `${text} ${token}`), expected)
    assert.ok(all[0].at < own[0].at - seconds, "the sandbox's log must reach back to the quiet span")

    // Two spans of one length, which meet just before the first account is added.
    const start = own[0].at - took.added[0] / 1000
    const [quiet, during] = [[start - seconds, start], [start, start + seconds]].map((span) => worstOf(all, names, span))
    const slowest = (what, times) => row(what, `${whole(median(times))} ms, at most ${whole(Math.max(...times))} ms of ${times.length}`, '≤ 2 s', Math.max(...times) <= 2000)
    const figure = ({ share, gap }) => `${(100 * share).toFixed(0)}%, ${whole(1000 * gap)} ms`
    const oneSend = 1 / (LIMIT * seconds)
    return [
      slowest(`Beside ${whole(names.length)} busy accounts: from PUT of a new one to its first delivery`, took.added),
      slowest('From PUT of a new token to a delivery with it', took.rotated),
      slowest('Removing the account, with a purge', took.removed),
      row("The slowest busy account's share of its limit, and the longest gap of any, before that", figure(quiet)),
      row('The same, while accounts come and go', figure(during), 'within one send', during.share >= quiet.share - 1.01 * oneSend),
    ]
  })
}

export function adding(context) {
  const [few, many, timedAdds] = [10, context.size(10_000), 30]
  return withFleet(context, { coordinators: 2, durable: true }, async (stage) => {
    const { put, worker, proxy } = await serve(stage)
    let count = 0
    const measureAt = async (accounts) => {
      await inTurns(range(Math.max(0, accounts - count)), () => put(`a${count++}`))
      await until('the last account to be served', async () => (await stage.fleet.cli('status', '--account', `a${count - 1}`)).accounts[0].workers === 1)
      const [close, times] = [cpuAccount({ api: proxy, server: stage.server, worker, redis: stage.redis }), []]
      while (times.length < timedAdds) {
        times.push(await timed(() => put(`a${count++}`)))
        // Coordinators follow a change a moment later, and that is a part of its cost.
        await sleep(100)
      }
      return { ms: median(times), cpu: close()(timedAdds) }
    }
    const [small, large] = [await measureAt(few), await measureAt(many)]
    return [
      { ...row(`Adding an account to ${few}`, `${small.ms.toFixed(1)} ms`), cpu: small.cpu },
      { ...row(`Adding one to ${whole(many)}`, `${large.ms.toFixed(1)} ms, ${(large.ms / small.ms).toFixed(2)}x`, '≤ 1.5x', large.ms <= 1.5 * small.ms), cpu: large.cpu },
    ]
  })
}
