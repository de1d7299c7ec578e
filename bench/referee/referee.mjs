// A stand-in provider on loopback. express-rate-limit decides who gets a 429. See ../README.md.
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import express from 'express'
import { rateLimit } from 'express-rate-limit'
import { spendElsewhere } from './foreign.mjs'
import { networks, random } from './network.mjs'
import { providers } from './providers.mjs'
import { score, WARM_UP } from './score.mjs'

const text = (fallback) => ({ type: 'string', ...(fallback && { default: fallback }) })
const { values: args } = parseArgs({
  options: {
    port: text('0'), provider: text('zapster'), network: text('wan'), horizon: text('40'), seed: text('1'),
    limit: text(), window: text(), foreign: text(), change: text(), stall: text(),
    'no-headers': { type: 'boolean' },
  },
})
const provider = providers[args.provider]
const limit = Number(args.limit ?? provider.limit)
const window = Number(args.window ?? provider.window)
const [changeAt, changedLimit] = args.change?.split(':').map(Number) ?? [Infinity, limit]
const [stallEvery, stallFor] = args.stall?.split(':').map(Number) ?? [Infinity, 0]
const horizon = Number(args.horizon)
const warmup = window < 10 ? WARM_UP : 0
const rng = random(Number(args.seed))

const log = []
const tokens = new Set()
let epoch
/** Seconds since the first request. */
const now = () => (performance.now() - (epoch ??= performance.now())) / 1000
const wait = (ms) => (ms > 0 ? sleep(ms) : undefined)
const currentLimit = () => (now() < changeAt ? limit : changedLimit)

function capacity(from, to) {
  const split = Math.min(Math.max(changeAt, from), to)
  return ((split - from) * limit + (to - split) * changedLimit) / window
}

async function travel(req, res, next) {
  req.token = provider.token(req)
  req.delay = networks[args.network](rng)
  await wait(req.delay.there)
  if (now() >= stallEvery) await wait(1000 * (stallFor - (now() % stallEvery)))
  if (!req.token) return res.status(401).json(provider.error('UNAUTHORIZED', 'no token'))
  if (args.foreign && !tokens.has(req.token)) spendElsewhere(url() + provider.listPath, req.token, Number(args.foreign), rng)
  tokens.add(req.token)
  log.push((req.hit = { at: now(), token: req.token, method: req.method, foreign: req.get('x-foreign') === '1' }))
  next()
}

const limiter = rateLimit({
  windowMs: window * 1000,
  limit: currentLimit,
  keyGenerator: (req) => req.token,
  ...(args['no-headers'] ? { standardHeaders: false, legacyHeaders: false } : provider.headers),
  handler: async (req, res) => {
    req.hit.throttled = true
    if (!provider.sendsRetryAfter) res.removeHeader('Retry-After')
    await wait(req.delay.back)
    res.status(429).json(provider.throttled(currentLimit(), window))
  },
})

async function work(req, res, next) {
  await wait(req.delay.work + req.delay.back)
  if (req.token.startsWith('revoked')) return res.status(401).json(provider.error('UNAUTHORIZED', 'bad token'))
  next()
}

function send(req, res) {
  const { instance, to, text } = provider.message(req)
  const valid = instance && typeof to === 'string' && typeof text === 'string' && !text.includes('#invalid')
  if (!valid) return res.status(400).json(provider.error('VALIDATION_ERROR', 'not a valid message'))
  Object.assign(req.hit, { delivered: true, to, text })
  if (text.includes('#drop')) return req.socket.destroy()
  if (text.includes('#504')) return res.status(504).type('html').send('<h1>Gateway Timeout</h1>')
  if (text.includes('#empty')) return res.status(200).end()
  res.json(provider.accepted(log.length))
}

const app = express()
app.get('/_score', (_, res) => res.json(score(log, { warmup, horizon, capacity })))
app.get('/_log', (_, res) => res.json(log))
app.use(express.json({ limit: '20mb' }), travel, limiter, work)
app.post(provider.sendPath, send)
const instance = (id) => ({ id, status: id.startsWith('offline') ? 'disconnected' : 'connected' })
app.get(provider.listPath, (_, res) => res.json(provider.wrap(['i', 'offline'].map(instance))))
app.get(`${provider.listPath}/:id`, (req, res) => res.json(provider.wrap(instance(req.params.id))))
const server = app.listen(Number(args.port), '127.0.0.1', () => console.log(url()))
const url = () => `http://127.0.0.1:${server.address().port}`
