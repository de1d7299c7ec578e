// A provider on loopback that answers as a request's body says, and notes each arrival.
import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { createServer as createSecureServer } from 'node:https'
import { createServer as createTcpServer } from 'node:net'
import { join } from 'node:path'
import { listen } from '../../bench/lib/ports.mjs'

const throttle = (res, seconds, body) => res.writeHead(429, { 'retry-after': seconds }).end(body)

/** By the path, or else by the first word of the body. `tries` counts the arrivals of that same body. */
const answers = {
  once429: (res, tries) => (tries === 1 ? throttle(res, 1, 'slow down') : res.end('sent')),
  once400: (res, tries) => (tries === 1 ? res.writeHead(400).end('{"error":{"code":130429}}') : res.end('sent')),
  once200: (res, tries) => res.end(tries === 1 ? '{"status":"1"}' : 'sent'),
  cut429: (res, tries) => (tries === 1 ? res.writeHead(429, { 'retry-after': 1 }).write('slow', () => res.destroy()) : res.end('sent')),
  moved: (res, tries) => (tries === 1 ? res.writeHead(307, { location: '/' }).end() : res.end('sent')),
  hang: () => {},
  secret: (res, tries) => res.writeHead(tries === 1 ? 400 : 200, { location: '/?token=secret' }).end('see there'),
  spent: (res) => throttle(res, 3600, 'no credit is left'),
  invalid: (res) => res.writeHead(400, { 'set-cookie': 'a=b' }).end('not a message'),
  drop: (res) => res.destroy(),
  gateway: (res) => res.writeHead(504).end('late'),
}

/** A certificate for `localhost`, which is its own authority. */
export function certificate(folder) {
  const [keyFile, certFile] = ['key.pem', 'cert.pem'].map((name) => join(folder, name))
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost'.split(' ')
  const extensions = ['subjectAltName=DNS:localhost', 'basicConstraints=critical,CA:FALSE'].flatMap((it) => ['-addext', it])
  execFileSync('openssl', [...request, ...extensions, '-keyout', keyFile, '-out', certFile], { stdio: 'pipe' })
  return { keyFile, certFile, key: readFileSync(keyFile, 'utf8'), cert: readFileSync(certFile, 'utf8') }
}

export class Provider {
  #log = []
  #servers = []
  /** What has come as OTLP. */
  traces = Buffer.alloc(0)

  #answer = async (req, res) => {
    const body = Buffer.concat(await req.toArray())
    if (req.url === '/v1/traces') this.traces = Buffer.concat([this.traces, body])
    const text = String(body)
    this.#log.push({ text, at: performance.now() / 1000 })
    const answer = answers[req.url.slice(1)] ?? answers[text.split(' ')[0]] ?? (() => res.end(req.url === '/v1/wa/messages' ? '{"message_id":"m1"}' : 'sent'))
    answer(res, this.arrivals(text).length)
  }

  async #listen(server) {
    this.#servers.push(server)
    return listen(server)
  }

  async start() {
    this.url = `http://127.0.0.1:${await this.#listen(createServer(this.#answer))}`
  }

  /** The URL of a TLS port whose every handshake waits for `delay()`. */
  async far({ key, cert }, delay) {
    const secure = createSecureServer({ key, cert }, this.#answer)
    const accept = (socket) => delay().then(() => secure.emit('connection', socket.unref()))
    return `https://localhost:${await this.#listen(createTcpServer({ pauseOnConnect: true }, accept))}/`
  }

  get bodies() {
    return this.#log.map(({ text }) => text)
  }

  /** When the bodies that start so arrived, in seconds. */
  arrivals(start) {
    return this.#log.filter(({ text }) => text.startsWith(start)).map(({ at }) => at)
  }

  stop() {
    this.#servers.forEach((server) => server.close().closeAllConnections?.())
  }
}
