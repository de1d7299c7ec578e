// The connections to the coordinators, and the one way in which every call fails over.
import { setTimeout as sleep } from 'node:timers/promises'
import * as grpc from '@grpc/grpc-js'
import { fromJSON } from '@grpc/proto-loader'
import { context, isSpanContextValid, trace } from '@opentelemetry/api'
import { onAbort, unlessAborted } from './abort.js'
import { errorOf, InvalidError, RitmoError, UnavailableError } from './errors.js'
import { description } from './generated/description.js'
import type { EventsClient } from './generated/ritmo/v1/Events.js'
import type { OutboxClient } from './generated/ritmo/v1/Outbox.js'
import type { PermitsClient } from './generated/ritmo/v1/Permits.js'
import { fieldsOf } from './input.js'
import type { Settings } from './settings.js'

/** How long a call goes on trying while no coordinator serves it, in ms. It outlasts a restart. */
const PATIENCE = 5000
const ROUND_GAP = 100
const CONNECT_TIMEOUT = 2000
const CHANNEL = {
  // A name may stand for many coordinators, and each new call takes the next.
  'grpc.service_config': JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
  'grpc.dns_min_time_between_resolutions_ms': 1000,
  'grpc.initial_reconnect_backoff_ms': 100,
  'grpc.max_reconnect_backoff_ms': 1000,
  'grpc.keepalive_time_ms': 1000,
  'grpc.keepalive_timeout_ms': 2000,
}

const api = fromJSON(description, { longs: Number, enums: String, defaults: true })

/** The W3C `traceparent` of the active OpenTelemetry span, or nothing. */
export function traceparent(): string {
  const span = trace.getSpanContext(context.active())
  return span && isSpanContextValid(span) ? `00-${span.traceId}-${span.spanId}-0${span.traceFlags & 1}` : ''
}

/** One of the configured URLs. */
export class Coordinator {
  readonly permits: PermitsClient
  readonly outbox: OutboxClient
  readonly events: EventsClient
  readonly channel: grpc.Channel
  readonly url: string
  readonly #apiKey: string | undefined

  constructor(url: string, { apiKey, tls }: Settings) {
    const parts = URL.canParse(url) ? new URL(url) : undefined
    if (!parts || !/^https?:$/.test(parts.protocol)) throw new InvalidError('urls: each must look like http://host:7420')
    const secure = parts.protocol === 'https:'
    if (tls && !secure) throw new InvalidError('urls: must start with https:// when TLS is set up')
    if (apiKey && !/^[ -~]+$/.test(apiKey)) throw new InvalidError('apiKey: holds a character that no header can carry')
    if (tls) fieldsOf('tls', tls, ['ca', 'cert', 'key'])
    const [ca, key, cert] = [tls?.ca, tls?.key, tls?.cert].map((pem) => (pem ? Buffer.from(pem) : null))
    const credentials = secure ? grpc.credentials.createSsl(ca, key, cert) : grpc.credentials.createInsecure()
    const target = `${parts.hostname}:${parts.port || (secure ? 443 : 80)}`
    this.channel = new grpc.Channel(`dns:${target}`, credentials, CHANNEL)
    const client = (name: string): unknown => {
      const Service = grpc.makeClientConstructor(api[`ritmo.v1.${name}`] as grpc.ServiceDefinition, name)
      return new Service(target, credentials, { channelOverride: this.channel })
    }
    this.permits = client('Permits') as PermitsClient
    this.outbox = client('Outbox') as OutboxClient
    this.events = client('Events') as EventsClient
    this.url = parts.origin
    this.#apiKey = apiKey
  }

  metadata(parent = traceparent()): grpc.Metadata {
    const metadata = new grpc.Metadata()
    if (this.#apiKey) metadata.set('authorization', `Bearer ${this.#apiKey}`)
    if (parent) metadata.set('traceparent', parent)
    return metadata
  }

  get isConnected(): boolean {
    return this.channel.getConnectivityState(false) === grpc.connectivityState.READY
  }

  /** Left to itself, a call would wait for minutes on a host that says nothing. */
  async connect(): Promise<void> {
    const deadline = Date.now() + CONNECT_TIMEOUT
    for (;;) {
      const state = this.channel.getConnectivityState(true)
      if (state === grpc.connectivityState.SHUTDOWN) throw new RitmoError('the client has been closed')
      // A call in the second state fails at once, and names the cause.
      if (state === grpc.connectivityState.READY || state === grpc.connectivityState.TRANSIENT_FAILURE) return
      const late = await new Promise((resolve) => this.channel.watchConnectivityState(state, deadline, resolve))
      if (late) throw new UnavailableError('it does not answer')
    }
  }
}

export class Coordinators {
  /** The one in use comes first. */
  readonly #all: [Coordinator, ...Coordinator[]]

  constructor(settings: Settings) {
    const urls = [settings.urls ?? []].flat().flatMap((list) => list.split(',')).map((url) => url.trim())
    // Replicas that share their settings start at different coordinators.
    urls.push(...urls.splice(0, Math.floor(Math.random() * urls.length)))
    const [first, ...others] = urls.map((url) => new Coordinator(url, settings))
    if (!first) throw new InvalidError('urls: is empty')
    this.#all = [first, ...others]
  }

  /** Moves on from a coordinator that has failed. */
  leave(coordinator: Coordinator): void {
    if (this.#all[0] === coordinator) this.#all.push(...this.#all.splice(0, 1))
  }

  /** Runs `attempt` on one coordinator after another, until one of them is available. */
  async call<T>(attempt: (coordinator: Coordinator) => T | Promise<T>, signal?: AbortSignal): Promise<T> {
    for (let failures = 0, failingSince = Infinity; ; ) {
      const [coordinator, began] = [this.#all[0], performance.now()]
      try {
        if (!coordinator.isConnected) await unlessAborted(coordinator.connect(), signal)
        signal?.throwIfAborted()
        return await attempt(coordinator)
      } catch (error) {
        if (!(error instanceof UnavailableError)) throw error
        this.leave(coordinator)
        const now = performance.now()
        failingSince = now - began > PATIENCE ? now : Math.min(now, failingSince)
        if (++failures % this.#all.length > 0) continue
        if (now - failingSince > PATIENCE) throw new UnavailableError(`no coordinator can serve the call; ${coordinator.url}: ${error.message}`)
        await sleep(ROUND_GAP)
      }
    }
  }

  unary<T>(start: (coordinator: Coordinator, done: grpc.requestCallback<T>) => unknown): Promise<T> {
    return this.call((coordinator) => new Promise<T>((resolve, reject) => {
      start(coordinator, (error, response) => (error ? reject(errorOf(error)) : resolve(response as T)))
    }))
  }

  /** The responses of a stream, which is opened again whenever it breaks or ends. */
  async *stream<T>(open: (coordinator: Coordinator) => grpc.ClientReadableStream<T>, signal?: AbortSignal): AsyncGenerator<T, never> {
    let stream: grpc.ClientReadableStream<T> | undefined
    let responses: AsyncIterator<T> | undefined
    const cancel = () => stream?.cancel()
    const next = async (coordinator: Coordinator): Promise<T> => {
      responses ??= (stream = open(coordinator))[Symbol.asyncIterator]()
      const read = await responses.next().catch((error: grpc.ServiceError) => errorOf(error))
      signal?.throwIfAborted()
      if (!(read instanceof Error) && !read.done) return read.value
      responses = undefined
      throw read instanceof Error ? read : new UnavailableError('the coordinator is stopping')
    }
    const stopListening = signal && onAbort(signal, cancel)
    try {
      for (;;) yield await this.call(next, signal)
    } finally {
      stopListening?.()
      cancel()
    }
  }

  close(): void {
    this.#all.forEach(({ channel }) => channel.close())
  }
}
