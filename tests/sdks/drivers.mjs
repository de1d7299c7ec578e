// Each SDK as a program that takes one JSON command a line, and answers each with a line that has its `id`.
//
//   call    provider, token, max_wait, url, text, leave_after  ->  status, body
//           and instance; with `scoped`, the request's body is its key in the scope `chat`
//   send    account, to, text, key                             ->  job, already_there
//   wait    job                                                ->  state, message_id
//   events  account, after, count                              ->  events
//
// Any command may have `trace_id`, or `urls` with `api_key` and `ca` for a client of its own. A failure gives
// `error`, which is the class of one of the SDK's errors or else `other`, with `message` and `retry_after`.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { binaries, python, pythonEnv } from '../../bench/lib/rig.mjs'

const node = [process.execPath, join(import.meta.dirname, 'driver.mjs')]
const py = [python, join(import.meta.dirname, 'driver.py')]
const rust = join(binaries, 'ritmo-sdk-driver')

/** `lacks` names the scenarios' needs that a wrapper cannot meet, each of which docs/sdks.md states. */
export const drivers = {
  'Node, fetch': { command: [...node, 'fetch'], lacks: [] },
  'Node, axios': { command: [...node, 'axios'], lacks: ['outbox'] },
  'Python, httpx': { command: [...py, 'httpx'], lacks: ['cancelling'] },
  'Python, requests': { command: [...py, 'requests'], lacks: ['cancelling', 'outbox'] },
  'Python, asyncio': { command: [...py, 'asyncio'], lacks: [] },
  'Rust, permits': { command: [rust, 'permits'], lacks: [] },
  'Rust, layer': { command: [rust, 'layer'], lacks: ['the write', 'outbox'] },
}

export class Driver {
  #waiting = new Map()
  #lastId = 0

  /** `trusted` is the file of the one certificate that its HTTP client trusts. */
  constructor([program, ...args], urls, trusted) {
    const roots = { NODE_EXTRA_CA_CERTS: trusted, SSL_CERT_FILE: trusted, REQUESTS_CA_BUNDLE: trusted }
    const env = { PATH: process.env.PATH, RITMO_COORDINATOR__URLS: urls, ...pythonEnv, ...roots }
    this.child = spawn(program, args, { env, stdio: ['pipe', 'pipe', 'inherit'] })
    this.exit = once(this.child, 'exit').then(([code]) => code)
    createInterface(this.child.stdout).on('line', (line) => {
      const { id, ...result } = JSON.parse(line)
      this.#waiting.get(id)(result)
    })
  }

  run(command, fields) {
    const id = ++this.#lastId
    this.child.stdin.write(`${JSON.stringify({ id, command, ...fields })}\n`)
    const ended = this.exit.then((code) => Promise.reject(new Error(`the driver ended with ${code}`)))
    return Promise.race([new Promise((resolve) => this.#waiting.set(id, resolve)), ended])
  }
}
