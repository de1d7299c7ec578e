// Carries all asks and reports of a client over one stream. Those of one turn of the event loop share a message.
import { status, type StatusObject } from '@grpc/grpc-js'
import { onAbort } from './abort.js'
import { type Coordinator, type Coordinators, traceparent } from './coordinators.js'
import { errorOf, RefusedError, RitmoError, UnavailableError } from './errors.js'
import type { AcquireRequest } from './generated/ritmo/v1/AcquireRequest.js'
import type { Answer__Output } from './generated/ritmo/v1/Answer.js'
import type { Ask } from './generated/ritmo/v1/Ask.js'
import type { ExchangeResponse__Output } from './generated/ritmo/v1/ExchangeResponse.js'
import type { ReportRequest } from './generated/ritmo/v1/ReportRequest.js'
import { word } from './words.js'

/** A stream ends after this many ms with nothing to do, so that it keeps no process alive. */
const IDLE = 200
/** A stream takes no new work after this many ms, so that new coordinators get their share. */
const LIFE = 30_000
/** The most asks, and the most reports, in one message. */
const BATCH = 256

/** Times are those of `performance.now()`. */
export interface Grant {
  id: string
  staleAt: number
  successMayThrottle: boolean
}

/** A report whose moments become ages only as it is sent. */
export interface Report {
  fields: ReportRequest
  writtenAt?: number
  endedAt: number
  isResent?: boolean
}

interface OpenAsk {
  askedAt: number
  resolve: (grant: Grant) => void
  reject: (error: unknown) => void
}

function requestOf({ fields, writtenAt, endedAt }: Report): ReportRequest {
  const ago = (moment: number) => (performance.now() - moment) / 1000
  return { ...fields, answeredSecondsAgo: ago(endedAt), writtenSecondsAgo: writtenAt && ago(writtenAt) }
}

class Stream {
  /** Why it ended, and its latest reports, which may not have been read. */
  readonly ended: Promise<[RitmoError, Report[]]>
  readonly #call
  readonly #asks = new Map<number, OpenAsk>()
  readonly #unsent = { asks: [] as Ask[], reports: [] as Report[], cancels: [] as number[] }
  readonly #idle = setTimeout(() => this.#asks.size === 0 && this.end(), IDLE)
  #latest: Report[] = []
  #retiresAt = performance.now() + LIFE
  #lastId = 0
  #flush: NodeJS.Immediate | undefined

  constructor(readonly coordinator: Coordinator) {
    this.#call = coordinator.permits.exchange(coordinator.metadata(''))
    this.#call.on('data', ({ answers }: ExchangeResponse__Output) => {
      answers.forEach((answer) => this.#settle(answer))
      this.#idle.refresh()
    })
    // The status follows every error.
    this.#call.on('error', () => {})
    this.ended = new Promise((resolve) => this.#call.on('status', (end: StatusObject) => {
      const isClean = end.code === status.OK && this.#call.writableEnded
      const error = end.code === status.OK ? new UnavailableError('the coordinator is stopping') : errorOf(end)
      this.#retiresAt = 0
      this.#fail(error)
      resolve([error, isClean ? [] : [...this.#latest, ...this.#unsent.reports.splice(0)]])
    }))
  }

  get takesWork(): boolean {
    return performance.now() < this.#retiresAt
  }

  ask(request: AcquireRequest, giveUp: number, signal?: AbortSignal): Promise<Grant> {
    const [id, askedAt] = [++this.#lastId, performance.now()]
    const maxWaitSeconds = Math.max(0, giveUp - askedAt) / 1000
    this.#unsent.asks.push({ id, request: { ...request, maxWaitSeconds }, traceparent: traceparent() })
    this.#sendSoon()
    const grant = new Promise<Grant>((resolve, reject) => this.#asks.set(id, { askedAt, resolve, reject }))
    if (!signal) return grant
    const cancel = () => {
      this.#take(id)?.reject(signal.reason)
      this.#unsent.cancels.push(id)
      this.#sendSoon()
    }
    return grant.finally(onAbort(signal, cancel))
  }

  report(report: Report): void {
    this.#unsent.reports.push(report)
    this.#sendSoon()
  }

  /** The coordinator ends the stream once it has read all of it. */
  end(): void {
    this.#unsent.cancels.push(...this.#asks.keys())
    this.#fail(new RitmoError('the client has been closed'))
    this.#send()
    this.#retiresAt = 0
    this.#call.end()
  }

  #take(id: number): OpenAsk | undefined {
    const ask = this.#asks.get(id)
    this.#asks.delete(id)
    return ask
  }

  #fail(error: RitmoError): void {
    this.#asks.forEach((ask) => ask.reject(error))
    this.#asks.clear()
    clearTimeout(this.#idle)
  }

  #settle({ id, permit, refusal }: Answer__Output): void {
    const ask = this.#take(id)
    if (permit && ask) {
      const staleAt = ask.askedAt + 1000 * (permit.waitedSeconds + permit.freshSeconds)
      ask.resolve({ id: permit.id, staleAt, successMayThrottle: permit.successMayThrottle })
    } else if (permit) {
      this.report({ fields: { permitId: permit.id, unused: true }, endedAt: performance.now() })
    } else if (refusal) {
      const { message, retrySeconds, cause } = refusal
      const code: status = refusal.code
      const isWait = code === status.RESOURCE_EXHAUSTED
      ask?.reject(isWait ? new RefusedError(message, retrySeconds, word('CAUSE_', cause)) : errorOf({ code, details: message }))
    }
  }

  #sendSoon(): void {
    this.#flush ??= setImmediate(() => this.#send())
    this.#idle.refresh()
  }

  #send(): void {
    this.#flush = undefined
    const { asks, reports, cancels } = this.#unsent
    while (this.#retiresAt > 0 && asks.length + reports.length + cancels.length > 0) {
      const told = reports.splice(0, BATCH)
      this.#latest = [...this.#latest, ...told].slice(-BATCH)
      const asked = asks.splice(0, BATCH)
      this.#call.write({ asks: asked, reports: told.map(requestOf), cancels: asks.length > 0 ? [] : cancels.splice(0) })
    }
  }
}

export class Exchange {
  readonly #coordinators: Coordinators
  readonly #streams = new Set<Stream>()
  /** Reports that wait for a connection. */
  readonly #placing = new Set<Promise<unknown>>()
  #newest: Stream | undefined

  constructor(coordinators: Coordinators) {
    this.#coordinators = coordinators
  }

  ask(request: AcquireRequest, giveUp: number, signal?: AbortSignal): Promise<Grant> {
    return this.#coordinators.call((coordinator) => this.#streamTo(coordinator).ask(request, giveUp, signal), signal)
  }

  /** A report that is lost only holds its slot for longer, so nobody is told. */
  report(report: Report): void {
    if (this.#newest?.takesWork) return this.#newest.report(report)
    const placing = this.#coordinators.call((coordinator) => this.#streamTo(coordinator).report(report)).catch(() => {})
    this.#placing.add(placing)
    void placing.then(() => this.#placing.delete(placing))
  }

  /** Reports an answer, and gives the coordinator's word on whether it asks for a wait. */
  async isThrottled(report: Report): Promise<boolean> {
    const told = this.#coordinators.unary<{ throttled: boolean }>((coordinator, done) =>
      coordinator.permits.report(requestOf(report), coordinator.metadata(), done))
    return told.then(({ throttled }) => throttled, () => false)
  }

  async close(): Promise<void> {
    await Promise.all(this.#placing)
    this.#streams.forEach((stream) => stream.end())
    await Promise.all([...this.#streams].map((stream) => stream.ended))
  }

  #streamTo(coordinator: Coordinator): Stream {
    if (this.#newest?.takesWork && this.#newest.coordinator === coordinator) return this.#newest
    const stream = (this.#newest = new Stream(coordinator))
    this.#streams.add(stream)
    void stream.ended.then(([error, doubted]) => {
      this.#streams.delete(stream)
      if (doubted.length === 0 || !(error instanceof UnavailableError)) return
      this.#coordinators.leave(coordinator)
      doubted.filter((report) => !report.isResent).forEach((report) => this.report({ ...report, isResent: true }))
    })
    return stream
  }
}
