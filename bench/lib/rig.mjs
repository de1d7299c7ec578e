// The processes and files of one run, all on loopback.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import Redis from 'ioredis'
import { freePort } from './ports.mjs'
import { Process } from './process.mjs'

export const bench = resolve(import.meta.dirname, '..')
export const target = resolve(bench, '../target')
export const binaries = resolve(process.env.BENCH_BINARIES ?? join(target, 'release'))
export const python = resolve(bench, '../.tools/venv/bin/python')
export const pythonEnv = { PYTHONPATH: resolve(bench, '../sdk/python/src') }
export const redisServer = process.env.BENCH_REDIS_SERVER ?? 'redis-server'

export const range = (count) => Array.from({ length: count }, (_, n) => n)
export const sum = (values) => values.reduce((total, value) => total + value, 0)
export const mean = (values) => sum(values) / values.length
export const getJson = async (url) => (await fetch(url)).json()
export const markdownTable = (heads, rows) =>
  [heads, heads.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |\n`).join('')

/** Does `action` for each item, 16 at a time. */
export async function inTurns(items, action) {
  const left = items.values()
  await Promise.all(range(16).map(async () => { for (const item of left) await action(item) }))
}

export class Rig {
  #servers = []
  #connections = []

  /** Runs `body` with a fresh rig. A server that ends by itself fails the run. */
  static async run(body) {
    const rig = new Rig()
    try {
      const result = await body(rig)
      const dead = rig.#servers.find((server) => !server.alive && !server.child.killed)
      if (dead) throw dead.failure
      return result
    } finally {
      rig.#connections.forEach((connection) => connection.disconnect())
      await Promise.all(rig.#servers.map((server) => server.stop()))
      rmSync(rig.dir, { recursive: true, maxRetries: 5 })
    }
  }

  constructor() {
    // Not the system's temporary folder, which may be in memory, where an fsync costs nothing.
    mkdirSync(join(target, 'bench'), { recursive: true })
    this.dir = mkdtempSync(join(target, 'bench/run-'))
  }

  write(name, text) {
    writeFileSync(join(this.dir, name), text)
    return join(this.dir, name)
  }

  /** A message file in which every row has its own recipient. */
  messages(name, rows, from = 0) {
    const lines = range(rows).map((n) => `${5511900000000 + from + n},Your order ${from + n} has shipped\n`)
    return this.write(`${name}.csv`, `to,text\n${lines.join('')}`)
  }

  /** Starts a replica of `primary`, and waits until it is in step. */
  async replicaOf(primary, settings) {
    const replica = await this.redis(settings)
    await primary.client.config('SET', 'repl-diskless-sync-delay', 0)
    await replica.client.replicaof('127.0.0.1', primary.port)
    await primary.until('its replica', async () => (await primary.client.info('replication')).includes('state=online'))
    return replica
  }

  serve(program, args, env) {
    const server = new Process(program, args, env)
    this.#servers.push(server)
    return server
  }

  /** Starts to measure how long its servers wait for a core when they wake. The result gives the mean so far, in ms. */
  coreWait() {
    const read = () => this.#servers.filter((server) => server.alive).map((server) => server.schedule())
    const before = read()
    return () => {
      const after = read()
      const [waited, turns] = ['waited', 'turns'].map((field) => sum(after.map((one) => one[field])) - sum(before.map((one) => one[field])))
      return (1000 * waited) / turns
    }
  }

  node(script, args) {
    return this.serve(process.execPath, [join(bench, script), ...args])
  }

  python(script, args) {
    return this.serve(python, [join(bench, script), ...args], pythonEnv)
  }

  /** A Redis that fsyncs every write, or that stores nothing. */
  async redis({ durable, env }) {
    const port = await freePort()
    const storage = durable ? ['--appendonly', 'yes', '--appendfsync', 'always'] : []
    const options = ['--bind', '127.0.0.1', '--port', port, '--save', '', '--dir', mkdtempSync(join(this.dir, 'redis-'))]
    const server = this.serve(redisServer, [...options, ...storage], env)
    await server.until('readiness', () => server.stdout.includes('Ready to accept'))
    const client = new Redis(port, '127.0.0.1')
    this.#connections.push(client)
    return Object.assign(server, { port, client })
  }
}
