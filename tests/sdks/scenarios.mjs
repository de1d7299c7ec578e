// What every SDK must do. Each scenario has a token of its own, and a need that some wrappers lack.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { freePort } from '../../bench/lib/ports.mjs'
import { until } from '../../bench/lib/process.mjs'
import { range } from '../../bench/lib/rig.mjs'

const SENT = { status: 200, body: 'sent' }
const scenario = (name, need, run) => ({ name, need, run })
const message = (key) => ({ account: 'a0', to: '+55 11 99999-0001', text: `Hello ${key}`, key })

/** These run side by side. */
export const scenarios = [
  scenario('calls stay inside the limit', '', async ({ call, provider }) => {
    for (const result of await Promise.all(range(25).map(() => call('paced')))) assert.deepEqual(result, SENT)
    const times = provider.arrivals('paced')
    assert.equal(times.length, 25)
    times.slice(10).forEach((at, n) => assert(at - times[n] >= 1, `${times}`))
  }),

  scenario('a 429 is waited out', '', async ({ call, provider }) => {
    assert.deepEqual(await call('once429'), SENT)
    const [first, second, third] = provider.arrivals('once429')
    assert(second - first >= 1 && !third, `${[first, second, third]}`)
  }),

  scenario('so is a refusal that only its body explains', '', async ({ call, provider }) => {
    assert.deepEqual(await call('once400', { provider: 'meta', instance: '1' }), SENT)
    assert.deepEqual(await call('once200', { provider: 'chats' }), SENT)
    for (const [first, second, third] of ['once400', 'once200'].map((text) => provider.arrivals(text))) {
      assert(second - first >= 0.4 && !third, `${[first, second, third]}`)
    }
  }),

  scenario('and a 429 whose body breaks off', '', async ({ call, provider }) => {
    assert.deepEqual(await call('cut429'), SENT)
    const [first, second] = provider.arrivals('cut429')
    assert(second - first >= 1, `${[first, second]}`)
  }),

  scenario('a header that can hold a token never reaches the coordinator, even for a rule', '', async ({ call }) => {
    assert.deepEqual(await call('secret', { provider: 'chats' }), { status: 400, body: 'see there' })
  }),

  scenario('a full scope holds back only its own requests', '', async ({ call }) => {
    const chat = (text) => call(text, { provider: 'chats', scoped: true })
    assert.deepEqual([await chat('ana'), (await chat('ana')).error, await chat('bia')], [SENT, 'RefusedError', SENT])
  }),

  scenario("a 429 that outlasts the wait comes in the provider's words, and holds back the next call", '', async ({ call, provider }) => {
    assert.deepEqual(await call('spent 1'), { status: 429, body: 'no credit is left' })
    const { error, retry_after } = await call('spent 2')
    assert(error === 'RefusedError' && retry_after > 60, `${error} ${retry_after}`)
    assert.equal(provider.arrivals('spent 2').length, 0)
  }),

  scenario('a refused or doubtful send is never repeated', '', async ({ call, provider }) => {
    assert.deepEqual(await call('invalid'), { status: 400, body: 'not a message' })
    assert.deepEqual(await call('gateway'), { status: 504, body: 'late' })
    assert.equal((await call('drop')).error, 'other')
    assert.deepEqual(['invalid', 'gateway', 'drop'].map((text) => provider.arrivals(text).length), [1, 1, 1])
  }),

  scenario('a permit that found no connection is free again', 'the write', async ({ call }) => {
    assert.equal((await call('lost', { provider: 'hourly', url: `http://127.0.0.1:${await freePort()}/` })).error, 'other')
    assert.deepEqual(await call('found', { provider: 'hourly' }), SENT)
    assert.equal((await call('over', { provider: 'hourly' })).error, 'RefusedError')
  }),

  scenario('a call gets through though each handshake outlasts a permit', 'the write', async ({ call, provider, tls }) => {
    assert.deepEqual(await call('far', { url: await provider.far(tls, () => sleep(1200)) }), SENT)
    assert.equal(provider.arrivals('far').length, 1)
  }),

  scenario('nothing is written into a pause that began during the handshake', 'the write', async ({ call, provider, tls }) => {
    const url = await provider.far(tls, () => Promise.all([call('spent meanwhile'), sleep(1200)]))
    assert.equal((await call('overtaken', { url })).error, 'RefusedError')
    assert.equal(provider.arrivals('overtaken').length, 0)
  }),

  scenario('a caller that leaves while it waits sends nothing', 'cancelling', async ({ call, provider }) => {
    await call('first', { provider: 'slow' })
    assert.equal((await call('abandoned', { provider: 'slow', leave_after: 0.2 })).error, 'other')
    assert.deepEqual(await call('last', { provider: 'slow' }), SENT)
    assert.equal(provider.arrivals('abandoned').length, 0)
  }),

  scenario("the caller's trace goes on at the coordinator", '', async ({ call, driver, provider }) => {
    const [paced, queued] = ['a1', 'b2'].map((digits) => digits.repeat(16))
    await call('traced', { trace_id: paced })
    await driver.run('send', { ...message('traced'), account: 'a1', trace_id: queued })
    await until('both traces', () => [paced, queued].every((id) => provider.traces.includes(id, 'hex')))
  }),

  scenario('an unknown provider is named as the fault', '', async ({ call }) => {
    const { error, message } = await call('nowhere', { provider: 'nobody' })
    assert(error === 'InvalidError' && message.includes('provider'), `${error}: ${message}`)
  }),

  scenario('a key is shown over TLS, and a wrong one is denied', '', async ({ call, guarded }) => {
    assert.deepEqual(await call('keyed', guarded), SENT)
    assert.equal((await call('unkeyed', { ...guarded, api_key: 'wrong' })).error, 'DeniedError')
  }),

  scenario('with no coordinator nothing is sent', '', async ({ call, provider }) => {
    assert.equal((await call('unpaced', { urls: `http://127.0.0.1:${await freePort()}` })).error, 'UnavailableError')
    assert.equal(provider.arrivals('unpaced').length, 0)
  }),

  scenario('a message with a key is queued once, and waited for', 'outbox', async ({ driver }) => {
    const send = (fields) => driver.run('send', { ...message('one'), ...fields })
    const { job, already_there } = await send()
    assert.deepEqual([already_there, await send()], [false, { job, already_there: true }])
    assert.deepEqual(await driver.run('wait', { job }), { state: 'sent', message_id: 'm1' })
    const faults = await Promise.all([{ text: 'other' }, { account: 'nobody' }, { to: 'x', key: 'bad' }].map(send))
    assert.deepEqual(faults.map(({ error }) => error), ['ConflictError', 'NotFoundError', 'InvalidError'])
  }),
]

/** These kill coordinators, so they come last and in turn. */
export const outages = [
  ...['SIGKILL', 'SIGSTOP'].map((signal) => scenario(`a waiting call moves to another coordinator when its own gets ${signal}`, '', async ({ call, provider, fleet }) => {
    await call('before', { provider: 'slow' })
    const waiting = call(signal, { provider: 'slow' })
    const hasWaiter = async (server) => /^ritmo_waiters 1$/m.test(await (await fetch(`${await server.urlOf('telemetry')}/metrics`)).text())
    const own = await until('the waiter', async () => {
      const found = await Promise.all(fleet.coordinators.map(hasWaiter))
      return fleet.coordinators[found.indexOf(true)]
    })
    own.child.kill(signal)
    assert.deepEqual(await waiting, SENT)
    assert.equal(provider.arrivals(signal).length, 1)
    await fleet.restart(own)
  })),

  scenario('events come once and in order while each coordinator is killed', 'outbox', async ({ driver, fleet }) => {
    const { events: [first] } = await driver.run('events', { account: 'a0', after: '', count: 1 })
    const following = driver.run('events', { account: 'a0', after: first.cursor, count: 2 })
    for (const [n, coordinator] of [...fleet.coordinators].entries()) {
      await coordinator.stop()
      await driver.run('wait', await driver.run('send', message(`later ${n}`)))
      await fleet.restart(coordinator)
    }
    const events = [first, ...(await following).events].map(({ type, key }) => `${type} ${key}`)
    assert.deepEqual(events, ['job.sent one', 'job.sent later 0', 'job.sent later 1'])
  }),

  scenario('the process ends by itself', '', async ({ call, driver }) => {
    assert.deepEqual(await call('farewell'), SENT)
    driver.child.stdin.end()
    assert.equal(await driver.exit, 0)
  }),
]
