import { AnyRequest } from './bodies.js'
import { Coordinators } from './coordinators.js'
import { NotFoundError } from './errors.js'
import { Exchange } from './exchange.js'
import { pacedFetch } from './fetch.js'
import type { EnqueueResponse__Output } from './generated/ritmo/v1/EnqueueResponse.js'
import type { GetResponse__Output } from './generated/ritmo/v1/GetResponse.js'
import { fieldsOf, textOf } from './input.js'
import { type AccountEvent, eventOf, type Job, jobOf, type Message, type Queued, wireMessage } from './jobs.js'
import { pacer } from './pace.js'
import type { Attempt, Pacing, PacingOf } from './pacing.js'
import type { Settings } from './settings.js'

/** A handle on a fleet of coordinators. Make one for the process. It connects on first use, and keeps no idle process alive. */
export class Ritmo {
  readonly #coordinators: Coordinators
  readonly #exchange: Exchange

  constructor(settings: Settings = {}) {
    const { tls, ...given } = fieldsOf('settings', settings, ['urls', 'apiKey', 'tls'])
    const urls = given.urls ?? (process.env.RITMO_COORDINATOR__URLS || 'http://127.0.0.1:7420')
    const apiKey = given.apiKey ?? process.env.RITMO_CLIENT__API_KEY
    this.#coordinators = new Coordinators({ urls, apiKey: apiKey?.trim(), tls })
    this.#exchange = new Exchange(this.#coordinators)
  }

  /**
   * A `fetch` whose requests wait for a permit, and go again after a 429. Nothing else is repeated,
   * and a redirect is returned. If it throws a `RitmoError`, nothing was sent.
   */
  fetch(pacing: PacingOf, inner: typeof fetch = (input, init) => fetch(input, init)): typeof fetch {
    return pacedFetch(this.#exchange, pacing, inner)
  }

  /** The settings that pace an axios instance: `axios.create({ baseURL, ...ritmo.axios(pacing) })`. It needs axios 1.12 or later. */
  axios(pacing: PacingOf): { adapter: 'fetch'; env: { fetch: typeof fetch; Request: typeof Request } } {
    return { adapter: 'fetch', env: { fetch: this.fetch(pacing), Request: AnyRequest } }
  }

  /** Paces any other client. `attempt` runs once for each permit. */
  async pace<T>(pacing: Pacing, attempt: Attempt<T>, options: { signal?: AbortSignal } = {}): Promise<T> {
    return pacer(this.#exchange, pacing)(attempt, fieldsOf('options', options, ['signal']).signal)
  }

  /** Queues a message for an account, and returns once it is durable. */
  async send(account: string, message: Message, options: { batch?: string } = {}): Promise<Queued> {
    const [queued] = await this.sendMany(account, [message], options)
    return queued as Queued
  }

  /** Queues up to 1,000 messages, or none if one is invalid. */
  async sendMany(account: string, messages: Message[], options: { batch?: string } = {}): Promise<Queued[]> {
    const batch = textOf('batch', fieldsOf('options', options, ['batch']).batch)
    const request = { account: textOf('account', account), batch, messages: messages.map(wireMessage) }
    const { jobs } = await this.#coordinators.unary<EnqueueResponse__Output>((coordinator, done) =>
      coordinator.outbox.enqueue(request, coordinator.metadata(), done))
    return jobs.map(({ jobId, alreadyThere }) => ({ id: jobId, alreadyThere }))
  }

  /** A job as it is now. */
  async job(id: string): Promise<Job> {
    const { job } = await this.#coordinators.unary<GetResponse__Output>((coordinator, done) =>
      coordinator.outbox.get({ jobId: id }, coordinator.metadata(), done))
    if (!job) throw new NotFoundError('there is no such job')
    return jobOf(job)
  }

  /** Waits until a job is neither queued nor sending. Look at its `state`: a failure is no error. */
  async wait(id: string, options: { signal?: AbortSignal } = {}): Promise<Job> {
    const { signal } = fieldsOf('options', options, ['signal'])
    const updates = this.#coordinators.stream((coordinator) => coordinator.outbox.watch({ jobId: id }, coordinator.metadata()), signal)
    for await (const { job } of updates) {
      if (job && job.state !== 'JOB_STATE_QUEUED' && job.state !== 'JOB_STATE_SENDING') return jobOf(job)
    }
    throw new NotFoundError('there is no such job')
  }

  /** An account's events after a cursor, for ever. Without one they start at the oldest, and with `now` at the next. */
  async *events(account: string, options: { after?: string; signal?: AbortSignal } = {}): AsyncGenerator<AccountEvent> {
    const { signal } = fieldsOf('options', options, ['after', 'signal'])
    let { after } = options
    const pages = this.#coordinators.stream((coordinator) => coordinator.events.follow({ account, after }, coordinator.metadata()), signal)
    for await (const { events, cursor } of pages) {
      after = cursor
      yield* events.map(eventOf)
    }
  }

  /** Delivers the last reports and disconnects. Call it before `process.exit`. */
  async close(): Promise<void> {
    await this.#exchange.close()
    this.#coordinators.close()
  }
}
