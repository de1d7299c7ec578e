// What only the Node SDK can get wrong. These run in this process, on the installed package.
import assert from 'node:assert/strict'
import { createRequire } from 'node:module'
import { Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import axios from 'axios'
import PipedForm from 'form-data'
import { Ritmo } from 'ritmo'
import * as undici from 'undici'
import { range } from '../../bench/lib/rig.mjs'

const to = '+55 11 99999-0001'

export const nodeCases = {
  async 'it is CommonJS, which Jest and older TypeScript settings need'() {
    const require = createRequire(import.meta.url)
    assert.equal(require('ritmo').Ritmo, Ritmo)
    assert.notEqual(require('ritmo')[Symbol.toStringTag], 'Module')
  },

  async "another package's form arrives whole, and again after a 429"({ ritmo, pacing, provider }) {
    const [piped, other] = [new PipedForm(), new undici.FormData()]
    piped.append('file', Readable.from([Buffer.from('piped bytes')]), 'a.png')
    other.append('file', new Blob(['other bytes']), 'a.png')
    await axios.create(ritmo.axios(pacing)).post(`${provider.url}/once429`, piped)
    await ritmo.fetch(pacing, undici.fetch)(`${provider.url}/once429`, { method: 'POST', body: other })
    assert.deepEqual(['piped bytes', 'other bytes'].map((part) => provider.bodies.filter((it) => it.includes(part)).length), [2, 2])
  },

  async 'an abort ends an upload that has stalled'({ ritmo, pacing, provider }) {
    const init = { method: 'POST', body: new ReadableStream(), duplex: 'half', signal: AbortSignal.timeout(50) }
    await assert.rejects(ritmo.fetch(pacing)(provider.url, init), { name: 'TimeoutError' })
  },

  async "a Request's signal outlasts a garbage collection"({ ritmo, pacing, provider }) {
    const leaving = new AbortController()
    const call = ritmo.fetch(pacing)(new Request(provider.url, { method: 'POST', body: 'hang', signal: leaving.signal }))
    while (provider.arrivals('hang').length === 0) await sleep(20)
    setFlagsFromString('--expose-gc')
    runInNewContext('gc')()
    leaving.abort()
    await assert.rejects(call, { name: 'AbortError' })
  },

  async 'many calls share one signal with no warning'({ ritmo, pacing }) {
    const [warnings, leaving] = [[], new AbortController()]
    process.on('warning', ({ name }) => warnings.push(name))
    const calls = range(50).map(() => ritmo.pace(pacing, async () => ({ status: 200, headers: [] }), { signal: leaving.signal }))
    await Promise.any(calls)
    leaving.abort()
    await Promise.allSettled(calls)
    assert(!warnings.includes('MaxListenersExceededWarning'))
  },

  async 'the headers of an answer may be a plain object'({ ritmo, pacing }) {
    const throttled = () => ritmo.pace({ ...pacing, maxWait: 5 }, async () => ({ value: 'throttled', status: 429, headers: { 'retry-after': '600', vary: ['a', 'b'] } }))
    assert.equal(await throttled(), 'throttled')
    await assert.rejects(throttled, ({ retryAfter }) => retryAfter > 500)
  },

  async 'bad input is an InvalidError that starts with its field'({ ritmo, pacing }) {
    for (const [field, call] of [
      ['settings', () => new Ritmo('http://127.0.0.1:7420')],
      ['url', () => new Ritmo({ url: 'http://127.0.0.1:7420' })],
      ['max_wait', () => ritmo.fetch({ ...pacing, max_wait: 1 })],
      ['token', () => ritmo.fetch({ ...pacing, token: 'Bearer abc' })],
      ['scopes.chat', () => ritmo.fetch({ ...pacing, scopes: { chat: { id: 1 } } })],
      ['instance', () => ritmo.fetch({ ...pacing, instance: 2 ** 60 })],
      ['key', () => ritmo.send('a0', { to, text: 'a' }, { key: 'order-1' })],
      ['key', () => ritmo.send('a0', { to, text: 'a', key: { order: 1 } })],
      ['text', () => ritmo.send('a0', { to, text: { body: 'a' } })],
      ['text', () => ritmo.send('a0', { to, text: '😀'.slice(0, 1) })],
      ['messages', () => ritmo.sendMany('a0', range(1000).map(() => ({ to, text: 'é'.repeat(2500) })))],
      ['timeout', () => ritmo.wait('a0-1', { timeout: 1 })],
      ['cursor', () => ritmo.events('a0', { cursor: 'now' }).next()],
    ]) {
      await assert.rejects(async () => call(), { name: 'InvalidError', message: new RegExp(`^${field}: `) })
    }
  },
}
