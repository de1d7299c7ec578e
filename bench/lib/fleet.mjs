// Ritmo's servers as separate processes, and its CLI.
import { join } from 'node:path'
import { Process } from './process.mjs'
import { binaries, range } from './rig.mjs'

const ritmo = join(binaries, 'ritmo')
/** For runs that send nothing: even then, no provider keeps its real URL. */
const NOWHERE = 'http://127.0.0.1:9'
const BUILT_IN = ['zapster', 'wappfy', 'meta', 'evolution', 'waha']

/** Starts `ritmo ARGS`. Its `url` is that of `service`, once that listens. */
export async function listening(rig, service, args, env) {
  const server = rig.serve(ritmo, args, env)
  const events = () => server.stderr.split('\n').slice(0, -1).filter((line) => line.includes('"listening"')).map((line) => JSON.parse(line))
  server.urlOf = async (name) => {
    const { address } = await server.until(name, () => events().find((event) => event.service === name), { every: 1 })
    return `http://${address}`
  }
  server.url = await server.urlOf(service)
  return server
}

export class Fleet {
  coordinators = []

  /** Account `aN` has the token `token-N`. Without a `limit`, every setting of pacing is the default. `tables` is more TOML. */
  constructor(rig, { redis, provider = 'zapster', baseUrl = NOWHERE, limit, accounts = 0, env = {}, tables = '' }) {
    const anyPort = '127.0.0.1:0'
    const config = [
      ...['coordinator', 'proxy', 'api', 'telemetry'].map((server) => `[${server}]\nlisten = "${anyPort}"`),
      ...BUILT_IN.map((name) => `[providers.${name}]\nbase_url = "${baseUrl}"\n${limit ? `limits = ["${limit}"]` : ''}`),
      ...range(accounts).map((n) => `[accounts.a${n}]\nprovider = "${provider}"\ninstance = "i"\ntoken_env = "TOKEN_${n}"`),
      redis ? `[redis]\nurl = "redis://127.0.0.1:${redis.port}"` : '',
      tables,
    ]
    const tokens = Object.fromEntries(range(accounts).map((n) => [`TOKEN_${n}`, `token-${n}`]))
    this.rig = rig
    this.env = { ...env, ...tokens, RITMO_CONFIG: rig.write('ritmo.toml', config.join('\n')) }
  }

  get urls() {
    return this.coordinators.map((coordinator) => coordinator.url).join(',')
  }

  get #clientEnv() {
    return { ...this.env, RITMO_COORDINATOR__URLS: this.urls }
  }

  /** Starts one server, and waits until it is ready. */
  async start(role, ...args) {
    const server = await this.#ready(role, args)
    if (['coordinator', 'up'].includes(role)) this.coordinators.push(server)
    return server
  }

  /** Kills a coordinator or a proxy if it still runs, and starts another on its port. */
  async restart(old) {
    await old.stop()
    const server = await this.#ready(old.role, [], { [`RITMO_${old.role.toUpperCase()}__LISTEN`]: new URL(old.url).host })
    this.coordinators = this.coordinators.map((coordinator) => (coordinator === old ? server : coordinator))
  }

  async #ready(role, args, env) {
    const service = { worker: 'telemetry', up: 'coordinator' }[role] ?? role
    const server = await listening(this.rig, service, [role, ...args], { ...this.#clientEnv, ...env })
    const telemetry = await server.urlOf('telemetry')
    await server.until('readiness', async () => (await fetch(`${telemetry}/readyz`)).ok, { every: 2 })
    return Object.assign(server, { role })
  }

  startMany(role, count) {
    return Promise.all(range(count).map(() => this.start(role)))
  }

  spawn(...args) {
    return new Process(ritmo, args, this.#clientEnv)
  }

  /** Runs a command, and returns its JSON. */
  async cli(...args) {
    return JSON.parse(await this.spawn(...args, '--json').output())
  }
}
