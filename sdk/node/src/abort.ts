import { setMaxListeners } from 'node:events'

/** Calls `leave` when the signal aborts. The function that it returns stops listening. */
export function onAbort(signal: AbortSignal, leave: () => void): () => void {
  // Thousands of calls may share the signal of a shutdown, and Node would warn of a leak.
  setMaxListeners(Infinity, signal)
  signal.addEventListener('abort', leave)
  return () => signal.removeEventListener('abort', leave)
}

/** Ends with the signal's reason, unless `work` ends first. */
export function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal | null): Promise<T> {
  if (!signal) return work
  return new Promise((resolve, reject) => {
    const leave = () => reject(signal.reason as Error)
    void work.then(resolve, reject).then(onAbort(signal, leave))
    if (signal.aborted) leave()
  })
}
