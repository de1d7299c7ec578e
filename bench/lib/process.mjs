// One child process, with its output and what it has cost.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'

const LOG_CHARS = 100_000
const running = new Set()
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')))
for (const signal of ['SIGHUP', 'SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1))

/** Polls until `probe` gives a truthy value, and returns that. */
export async function until(what, probe, { seconds = 60, every = 20 } = {}) {
  for (const end = performance.now() + 1000 * seconds; performance.now() < end; await sleep(every)) {
    const value = await probe()
    if (value) return value
  }
  throw new Error(`gave up waiting for ${what}`)
}

export class Process {
  stdout = ''
  stderr = ''

  constructor(program, args, env = {}) {
    // The caller's own settings could point a benchmark at a real provider or collector.
    const inherited = Object.entries(process.env).filter(([name]) => !/^(RITMO|OTEL)_/.test(name))
    this.name = [program, ...args].join(' ')
    // Linux shares the cores out by session, so in one session all runs together would weigh as one build.
    this.child = spawn(program, args.map(String), { env: { ...Object.fromEntries(inherited), ...env }, detached: true, stdio: ['ignore', 'pipe', 'pipe'] })
    running.add(this.child)
    this.child.stdout.setEncoding('utf8').on('data', (text) => (this.stdout += text))
    this.child.stderr.setEncoding('utf8').on('data', (text) => (this.stderr = (this.stderr + text).slice(-LOG_CHARS)))
    this.closed = once(this.child, 'close').catch((error) => (this.stderr += error)).then(() => running.delete(this.child))
  }

  get alive() {
    return running.has(this.child)
  }

  get failure() {
    return new Error(`${this.name} ended with ${this.child.exitCode ?? this.child.signalCode}:\n${this.stderr.slice(-2000)}`)
  }

  /** Like `until`, but fails as soon as the process ends. */
  until(what, probe, options) {
    return until(`${what} from ${this.name}`, async () => {
      const ended = !this.alive
      const value = await probe()
      if (!value && ended) throw this.failure
      return value
    }, options)
  }

  /** Line `n` of its output, as soon as that is whole. */
  async line(n) {
    while (this.stdout.split('\n').length <= n + 1) {
      if (!this.alive) throw this.failure
      await Promise.race([once(this.child.stdout, 'data'), this.closed])
    }
    return this.stdout.split('\n')[n]
  }

  /** Waits for a clean end, and returns what it printed. */
  async output() {
    await this.closed
    if (this.child.exitCode !== 0) throw this.failure
    return this.stdout
  }

  /** Over all its threads: seconds on a core, seconds of waiting for one, and turns on one. Linux only, as is `peakMib`. */
  schedule() {
    const tasks = `/proc/${this.child.pid}/task`
    const threads = readdirSync(tasks).map((task) => readFileSync(`${tasks}/${task}/schedstat`, 'utf8').split(' ').map(Number))
    const [ran, waited, turns] = [0, 1, 2].map((field) => threads.reduce((sum, thread) => sum + thread[field], 0))
    return { ran: ran / 1e9, waited: waited / 1e9, turns }
  }

  cpu() {
    return this.schedule().ran
  }

  peakMib() {
    return Number(readFileSync(`/proc/${this.child.pid}/status`, 'utf8').match(/VmHWM:\s*(\d+)/)?.[1]) / 1024
  }

  /** Its peak memory as last seen before its end, since Node does not pass on a child's rusage. */
  async followPeakMib() {
    let peak = 0
    for (; this.child.exitCode === null && this.child.signalCode === null; await sleep(5)) peak = this.peakMib() || peak
    return peak
  }

  async stop(signal = 'SIGKILL') {
    this.child.kill(signal)
    await this.closed
  }
}
