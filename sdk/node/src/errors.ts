import { status } from '@grpc/grpc-js'

/** Ritmo did not do what was asked. From a paced call, it means that nothing was sent. */
export class RitmoError extends Error {
  override readonly name: string = this.constructor.name
}

/** No permit could be had within the wait. */
export class RefusedError extends RitmoError {
  constructor(
    message: string,
    /** The estimated wait, in seconds. */
    readonly retryAfter: number,
    /** What the wait is for, such as `budget`, `throttled` or `paused`. */
    readonly reason: string,
  ) {
    super(message)
  }
}

/** No coordinator could serve the call. */
export class UnavailableError extends RitmoError {}
/** The input is at fault. The message starts with the field. */
export class InvalidError extends RitmoError {}
/** A key belongs to a job with other content. */
export class ConflictError extends RitmoError {}
/** There is no such account or job. */
export class NotFoundError extends RitmoError {}
/** The API key is missing or wrong, or may not do this. */
export class DeniedError extends RitmoError {}
/** The account's backlog or Redis is full. */
export class FullError extends RitmoError {}

const kinds: Partial<Record<status, typeof RitmoError>> = {
  [status.UNAVAILABLE]: UnavailableError,
  // A call that its caller cancels ends with the caller's own reason, so this is a broken connection.
  [status.CANCELLED]: UnavailableError,
  [status.INVALID_ARGUMENT]: InvalidError,
  [status.ALREADY_EXISTS]: ConflictError,
  [status.NOT_FOUND]: NotFoundError,
  [status.UNAUTHENTICATED]: DeniedError,
  [status.PERMISSION_DENIED]: DeniedError,
  [status.RESOURCE_EXHAUSTED]: FullError,
}

/** @internal */
export function errorOf({ code, details }: { code: status; details: string }): RitmoError {
  if (code === status.OUT_OF_RANGE) return new InvalidError('messages: take more than the 4 MiB of one call')
  const wasReset = code === status.INTERNAL && details.includes('RST_STREAM')
  return new (wasReset ? UnavailableError : (kinds[code] ?? RitmoError))(details)
}
