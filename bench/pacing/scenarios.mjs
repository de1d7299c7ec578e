// What the pacing benchmark runs, and Ritmo's goal in each: budget used %, and 429s per 1,000.

export const contenders = {
  'bottleneck-even': 'Bottleneck, exact gap',
  'bottleneck-margin': 'Bottleneck, tuned',
  'bullmq-margin': 'BullMQ, tuned',
  ritmo: 'Ritmo',
}

const scenario = (provider, horizon) => (options, used, throttled, more) => ({
  provider, horizon, goal: { used, throttled }, options: options.split(' ').filter(Boolean),
  label: `${provider} ${options}`.trim(), ...more,
})
const zapster = scenario('zapster', 40)
const wappfy = scenario('wappfy', 180)

/** The scenarios that every contender runs. */
export const compared = {
  lan: zapster('--network lan', 97, 1),
  wan: zapster('--network wan', 94, 1),
  slow: zapster('--network slow', 94, 1),
  rough: zapster('--network rough', 87, 12),
  stall: zapster('--stall 10:2', 76, 4),
  raised: zapster('--change 10:10', 93, 1),
  lowered: zapster('--change 10:1', 92, 20),
  foreign: zapster('--foreign 0.5', 70, 30),
  wappfy: wappfy('', 98.5, 0),
  'wappfy-foreign': wappfy('--foreign 0.5', 97, 1),
}

export const meanGoal = { used: 90, throttled: 7 }

/** The scenarios that only Ritmo runs. */
export const alone = {
  'no-headers': zapster('--no-headers --limit 2', 80, 30, {
    label: 'zapster, no headers, 2/1s where 3/1s is configured, after the first minute',
    configured: '3/1s', settle: { seconds: 60, rate: 2 },
  }),
  proxies: zapster('--network wan', 93, 2, { label: 'zapster wan, 20 clients through 2 proxies', clients: 20 }),
}

export const scenarios = { ...compared, ...alone }
