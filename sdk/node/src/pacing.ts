// What a caller says and gets when it paces a call.
import type { Priority } from './words.js'

/** Whose budget the requests spend, and how they wait. */
export interface Pacing {
  /** `zapster`, `wappfy`, or another provider that the coordinators know. */
  provider: string
  /** The provider's token, with no `Bearer`. Only its SHA-256 leaves the process. `null` names the budget of requests with no token. */
  token: string | null
  /** A name that joins tokens which the provider counts together. */
  budget?: string
  /** The default is `normal`. */
  priority?: Priority
  /** The longest wait for permits, in seconds, over all tries. The default is 30, and the most is 3600. */
  maxWait?: number
  /** How many requests the provider counts each one as. The default is 1. */
  cost?: number
  /** The instance that the requests are for, where the provider counts each by itself. */
  instance?: string
  /** The request's key in each of the provider's scopes, such as `{ chat: recipient }`. */
  scopes?: Record<string, string | number | undefined>
}

/** The same pacing for every request, or a function that finds it in each. */
export type PacingOf = Pacing | ((request: { url: string; method: string; headers: Headers; body: string }) => Pacing)

/** Leave to make one request now. A client that cannot tell when it writes calls neither method. */
export interface Permit {
  /** Promises that nothing is written before `writing`, so that a failure until then frees the permit. */
  connecting(): void
  /** Call it just before the first byte is written. If it throws, the permit is stale: write nothing, and let the attempt fail. */
  writing(): void
}

/** The provider's answer to one request. */
export interface Answer<T> {
  /** What the paced call returns. */
  value: T
  status: number
  /** Pairs, or an object such as `node:http` gives. */
  headers: Iterable<[string, string]> | Record<string, string | string[] | undefined>
  /** Gives the start of the body, and leaves it readable. It is called only if the answer may be a refusal. */
  body?: (bytes: number) => Promise<Uint8Array>
}

/** Makes one request, with no retry and no redirect. */
export type Attempt<T> = (permit: Permit) => Promise<Answer<T>>
