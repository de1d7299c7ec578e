// A delaying network in front of one of limiters.mjs, which scores what arrives as the referee does. See ../README.md.
import { Agent, createServer, request } from 'node:http'
import { tmpdir } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { choose, options } from '../lib/options.mjs'
import { listen } from '../lib/ports.mjs'
import { spendElsewhere } from './foreign.mjs'
import { limiters } from './limiters.mjs'
import { networks, random } from './network.mjs'
import { providers } from './providers.mjs'
import { score, WARM_UP } from './score.mjs'

const args = options({ limiter: 'nest', network: 'wan', horizon: '40', seed: '1', foreign: '', folder: tmpdir() })
const { limit, window, listPath } = providers.zapster
const network = networks[choose([args.network], networks)]
const port = await limiters[choose([args.limiter], limiters)](args.folder)
const [rng, agent, log, tokens] = [random(Number(args.seed)), new Agent({ keepAlive: true }), [], new Set()]

const askLimiter = ({ url: path, method, headers }, body) =>
  new Promise((resolve, reject) => request({ host: '127.0.0.1', port, agent, path, method, headers }, resolve).on('error', reject).end(body))

async function relay(req, res) {
  const [body, delay, token] = [Buffer.concat(await req.toArray()), network(rng), providers.zapster.token({ get: (name) => req.headers[name] })]
  await sleep(delay.there)
  if (args.foreign && !tokens.has(token)) spendElsewhere(url + listPath, token, Number(args.foreign), rng)
  tokens.add(token)
  const hit = { at: performance.now() / 1000, token, method: req.method, foreign: 'x-foreign' in req.headers }
  log.push(hit)
  const answer = await askLimiter(req, body)
  const content = Buffer.concat(await answer.toArray())
  hit.throttled = answer.statusCode === 429
  if (!hit.throttled && answer.statusCode >= 300) throw new Error(`${args.limiter} answered ${answer.statusCode}: ${content}`)
  if (!hit.throttled && body.length > 0) Object.assign(hit, { delivered: true, text: String(body) })
  await sleep((hit.throttled ? 0 : delay.work) + delay.back)
  res.writeHead(answer.statusCode, answer.headers).end(content)
}

const capacity = (from, to) => ((to - from) * limit) / window
const pages = { '/_score': () => score(log, { warmup: WARM_UP, horizon: Number(args.horizon), capacity }), '/_log': () => log }
const server = createServer((req, res) => (req.url in pages ? res.end(JSON.stringify(pages[req.url]())) : relay(req, res)))
const url = `http://127.0.0.1:${await listen(server)}`
console.log(url)
