// The bodies of fetch's requests and answers.
import { PassThrough, Stream } from 'node:stream'

/** How long the start of an answer's body may take, in ms. */
const BODY_WITHIN = 1000

/** Node's `Request` would send the form of another package as the text `[object FormData]`. */
function native(body: RequestInit['body']): RequestInit['body'] {
  const given: unknown = body
  // As that of `form-data`, which can only be piped.
  if (given instanceof Stream && !(Symbol.asyncIterator in given)) {
    const piped = new PassThrough()
    return given.on('error', (error: Error) => piped.destroy(error)).pipe(piped)
  }
  if (given instanceof FormData || Object.prototype.toString.call(given) !== '[object FormData]') return body
  const form = new FormData()
  for (const [name, value] of given as FormData) form.append(name, value)
  return form
}

/** A `Request` that takes any package's form. */
export const AnyRequest: typeof Request = class extends Request {
  constructor(input: string | URL | Request, init?: RequestInit) {
    super(input, init?.body ? { duplex: 'half', ...init, body: native(init.body) } : init)
  }
}

export async function startOfBody(response: Response, bytes: number): Promise<Uint8Array> {
  // The clone of node-fetch's answer would stall the original.
  const copy = response.body instanceof ReadableStream ? response.clone().body : null
  const reader = (copy as ReadableStream<Uint8Array> | null)?.getReader()
  const stop = () => void reader?.cancel().catch(() => {})
  const timer = setTimeout(stop, BODY_WITHIN)
  let start = Buffer.alloc(0)
  try {
    for (let read; start.length < bytes && (read = await reader?.read())?.value; ) start = Buffer.concat([start, read.value])
    return start.subarray(0, bytes)
  } finally {
    clearTimeout(timer)
    stop()
  }
}
