// What the pacing benchmark runs, and Ritmo's goal in each: budget used %, and 429s per 1,000.

export const contenders = {
  'bottleneck-even': 'Bottleneck, exact gap',
  'bottleneck-margin': 'Bottleneck, tuned',
  'bullmq-margin': 'BullMQ, tuned',
  ritmo: 'Ritmo',
}

const scenario = (name, defaults) => (options, used, throttled, more) => ({
  provider: 'zapster', horizon: 40, sender: 'outbox', goal: { used, throttled },
  options: options.split(' ').filter(Boolean), label: `${name} ${options}`.trim(), ...defaults, ...more,
})
const zapster = scenario('zapster')
const wappfy = scenario('wappfy', { provider: 'wappfy', horizon: 180 })
const [nest, fastify, nginx, nginxBurst] = ['nest', 'fastify', 'nginx', 'nginx-burst'].map((limiter) => scenario(limiter, { limiter }))
const stock = scenario('stock gRPC client', { sender: 'stock' })

/** The scenarios in which Ritmo stands beside the peers. With `peersAs`, theirs is that scenario's run. */
export const compared = {
  lan: zapster('--network lan', 97, 1),
  wan: zapster('--network wan', 95, 1),
  slow: zapster('--network slow', 94.5, 1),
  rough: zapster('--network rough', 90, 8),
  stall: zapster('--stall 10:2', 77, 2),
  raised: zapster('--change 10:10', 93, 1),
  lowered: zapster('--change 10:1', 93, 20),
  foreign: zapster('--foreign 0.5', 72, 20),
  wappfy: wappfy('', 99.5, 0),
  'wappfy-foreign': wappfy('--foreign 0.5', 97, 1),
  'stock-wan': stock('--network wan', 94, 2, { peersAs: 'wan' }),
  'stock-slow': stock('--network slow', 93, 2, { peersAs: 'slow' }),
  'nest-wan': nest('--network wan', 94.5, 1),
  'nest-tail': nest('--network tail', 90, 7),
  'nest-foreign': nest('--foreign 0.5', 58.3, 95),
  'fastify-tail': fastify('--network tail', 93.5, 7),
  'fastify-foreign': fastify('--foreign 0.5', 72, 20),
  nginx: nginx('--network wan', 88.5, 6),
  'nginx-burst': nginxBurst('--network wan', 94.5, 1),
  'nginx-burst-foreign': nginxBurst('--foreign 0.5', 94.8, 32),
}

/** With `like`, the goal is the worker's share in that scenario, less a point, and the worker's goal for 429s. */
function sdkScenarios(language) {
  const sdk = scenario(`${language} SDK`, { sender: 'sdk', language })
  const like = (name) => sdk(`--network ${name}`, compared[name].goal.used - 1, compared[name].goal.throttled, { like: name })
  const killed = sdk('--network wan', 90, 2, { kills: true, label: `${language} SDK on wan, each coordinator killed in turn` })
  const prefix = language.toLowerCase()
  return { [`${prefix}-wan`]: like('wan'), [`${prefix}-slow`]: like('slow'), [`${prefix}-killed`]: killed }
}

/** The scenarios that only Ritmo runs. */
export const alone = {
  'no-headers': zapster('--no-headers --limit 2', 80, 30, {
    label: 'zapster, no headers, 2/1s where 3/1s is configured, after the first minute',
    configured: '3/1s', settle: { seconds: 60, rate: 2 },
  }),
  proxies: zapster('--network wan', 93, 2, { label: 'zapster wan, 20 clients through 2 proxies', sender: 'proxies', clients: 20 }),
  ...sdkScenarios('Node'),
  ...sdkScenarios('Python'),
}

export const scenarios = { ...compared, ...alone }
