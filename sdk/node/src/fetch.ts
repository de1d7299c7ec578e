// Paces `fetch`. Node's is built on undici, whose dispatcher shows the moment before a request is written.
import { unlessAborted } from './abort.js'
import { AnyRequest, startOfBody } from './bodies.js'
import type { Exchange } from './exchange.js'
import { type Pacer, pacer } from './pace.js'
import type { PacingOf, Permit } from './pacing.js'

type Hook = (...args: unknown[]) => unknown
/** undici calls one of these on an open connection, just before it writes. The second is its name from version 8. */
type Handler = Partial<Record<'onConnect' | 'onRequestStart', Hook>>
interface Dispatcher {
  dispatch(options: unknown, handler: Handler): boolean
}

/** A hook that throws fails its request unwritten, and leaves the connection open for the next permit. */
function gate(permit: Permit, own: Dispatcher | undefined): Dispatcher {
  return {
    dispatch(options, handler) {
      const [name, version] = handler.onConnect ? (['onConnect', 1] as const) : (['onRequestStart', 2] as const)
      const hook = handler[name]
      if (hook) permit.connecting()
      handler[name] = function (...args) {
        permit.writing()
        return hook?.apply(this, args)
      }
      const shared = Reflect.get(globalThis, Symbol.for(`undici.globalDispatcher.${version}`)) as Dispatcher
      return (own ?? shared).dispatch(options, handler)
    },
  }
}

/** The body is a text or an `ArrayBuffer` by now. */
function pacerOf(exchange: Exchange, pacing: PacingOf): (url: string, init: RequestInit) => Pacer {
  if (typeof pacing !== 'function') {
    const same = pacer(exchange, pacing)
    return () => same
  }
  return (url, { method = 'GET', headers, body }) => {
    const text = typeof body === 'string' ? body : new TextDecoder().decode((body ?? undefined) as ArrayBuffer | undefined)
    return pacer(exchange, pacing({ url, method, headers: new Headers(headers), body: text }))
  }
}

export function pacedFetch(exchange: Exchange, pacing: PacingOf, inner: typeof fetch): typeof fetch {
  const pacerFor = pacerOf(exchange, pacing)
  return async (input, init = {}) => {
    // A stream can be read only once, and after a 429 it is needed again.
    if (typeof input !== 'string' || (init.body && typeof init.body !== 'string')) {
      const request = new AnyRequest(input, init)
      const { method, headers, redirect } = request
      const signal = init.signal ?? (input instanceof Request ? input.signal : undefined)
      init = { ...init, method, headers, redirect, signal, body: request.body && (await unlessAborted(request.arrayBuffer(), signal)) }
    }
    // This also holds on to a `Request`, whose signal stops following the caller's once it is collected.
    const url = () => (input instanceof Request ? input.url : String(input))
    // Following a redirect would be a request with no permit.
    const redirect = init.redirect === 'error' ? 'error' : 'manual'
    return pacerFor(url(), init)(async (permit) => {
      const dispatcher = gate(permit, init.dispatcher) as RequestInit['dispatcher']
      const value = await inner(url(), { ...init, redirect, dispatcher })
      return { value, status: value.status, headers: value.headers, body: (bytes) => startOfBody(value, bytes) }
    }, init.signal ?? undefined)
  }
}
