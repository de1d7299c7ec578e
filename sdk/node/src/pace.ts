// One paced call: take a permit, make the request, report it, and go again only if the provider has not carried it out.
import { createHash } from 'node:crypto'
import { InvalidError, RefusedError, RitmoError } from './errors.js'
import type { Exchange, Grant, Report } from './exchange.js'
import type { AcquireRequest } from './generated/ritmo/v1/AcquireRequest.js'
import type { ReportRequest } from './generated/ritmo/v1/ReportRequest.js'
import { fieldsOf, textOf } from './input.js'
import type { Answer, Attempt, Pacing, Permit } from './pacing.js'
import { priorityName } from './words.js'

/** Permits that may go stale once the wait is used up. The first leaves a connection for the next. */
const LATE_TRIES = 3
const BODY_BYTES = 4096
/** The headers that a coordinator reads in every answer. In one that may be throttled, a provider's rules may name any. */
const REPORTED = /^(date|age|retry-after|(x-)?rate-?limit.*)$/i
/** These can hold a token or a session, and so never go to a coordinator. */
const PRIVATE = /^(authorization|(content-)?location|link|set-cookie)$/i
const FIELDS: (keyof Pacing)[] = ['provider', 'token', 'budget', 'priority', 'maxWait', 'cost', 'instance', 'scopes']

class HeldPermit implements Permit {
  wentStale = false
  #mayBeWritten = true
  #writtenAt: number | undefined

  constructor(readonly grant: Grant) {}

  connecting(): void {
    this.#mayBeWritten = this.#writtenAt !== undefined
  }

  writing(): void {
    if (this.#writtenAt !== undefined) return
    this.check()
    this.#writtenAt = performance.now()
    this.#mayBeWritten = true
  }

  check(): void {
    this.wentStale = performance.now() >= this.grant.staleAt
    if (this.wentStale) throw new RitmoError('the permit went stale')
  }

  report(fields: ReportRequest): Report {
    return { fields: { permitId: this.grant.id, ...fields }, writtenAt: this.#writtenAt, endedAt: performance.now() }
  }

  failure(): Report {
    return this.report(this.#mayBeWritten && !this.wentStale ? { noAnswer: true } : { unused: true })
  }
}

function requestOf(pacing: Pacing): AcquireRequest {
  const { provider, token, budget: name, priority, cost = 1, instance, scopes = {} } = fieldsOf('pacing', pacing, FIELDS)
  if (token !== null && (typeof token !== 'string' || !token.trim())) throw new InvalidError('token: is missing')
  // It would be another budget than the one that the rest of the fleet spends.
  if (token && /^\s*bearer /i.test(token)) throw new InvalidError('token: must be given without `Bearer`')
  if (!Number.isInteger(cost) || cost < 1 || cost >= 2 ** 32) throw new InvalidError('cost: must be a whole number from 1')
  const fingerprint = token ? createHash('sha256').update(token.trim()).digest('hex') : undefined
  const own = fingerprint ? { tokenFingerprint: fingerprint } : { anonymous: true }
  const owner = name ? { name: textOf('budget', name), forTokenFingerprint: fingerprint } : own
  const keys = Object.fromEntries(Object.entries(scopes).map(([scope, key]) => [scope, textOf(`scopes.${scope}`, key) ?? '']))
  const budget = { provider, instance: textOf('instance', instance), ...owner }
  return { budget, priority: priorityName(priority), cost, scopes: keys, willReport: true }
}

/** Reports an answer, and says whether the provider asked for a wait. Only the coordinator knows how to read that. */
async function isThrottled(exchange: Exchange, permit: HeldPermit, { status, headers, body }: Answer<unknown>): Promise<boolean> {
  const mayThrottle = status >= 400 || permit.grant.successMayThrottle
  const isRead = (name: string) => (mayThrottle ? !PRIVATE.test(name) : REPORTED.test(name))
  const pairs = Symbol.iterator in headers ? [...headers] : Object.entries(headers).map(([name, value = '']) => [name, String(value)] as const)
  const read = pairs.filter(([name, value]) => isRead(name) && value.length <= 1024)
  const report = permit.report({ status, headers: read.slice(0, 128).map(([name, value]) => ({ name, value })) })
  if (!mayThrottle) {
    exchange.report(report)
    return false
  }
  report.fields.body = await body?.(BODY_BYTES).catch(() => undefined)
  return exchange.isThrottled(report)
}

export type Pacer = <T>(attempt: Attempt<T>, signal?: AbortSignal) => Promise<T>

export function pacer(exchange: Exchange, pacing: Pacing): Pacer {
  const [request, { maxWait = 30 }] = [requestOf(pacing), pacing]
  if (!(maxWait >= 0 && maxWait <= 3600)) throw new InvalidError('maxWait: must be from 0 to 3600 seconds')
  return async <T>(attempt: Attempt<T>, signal?: AbortSignal) => {
    const giveUp = performance.now() + 1000 * maxWait
    let throttled: Answer<T> | undefined
    for (let lateTries = 0; lateTries <= LATE_TRIES; lateTries += Number(performance.now() >= giveUp)) {
      let permit, answer
      try {
        permit = new HeldPermit(await exchange.ask(request, giveUp, signal))
      } catch (error) {
        // The provider's own words may show that no wait will help.
        if (throttled && error instanceof RitmoError) break
        throw error
      }
      try {
        permit.check()
        answer = await attempt(permit)
      } catch (error) {
        exchange.report(permit.failure())
        if (permit.wentStale) continue
        throw error
      }
      if (!(await isThrottled(exchange, permit, answer)) || performance.now() >= giveUp) return answer.value
      throttled = answer
    }
    if (throttled) return throttled.value
    throw new RefusedError('every permit went stale before the request could be written', 0, 'budget')
  }
}
