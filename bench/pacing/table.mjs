// Turns the scores of runs into means, and those into a Markdown table.
import { markdownTable, mean, sum } from '../lib/rig.mjs'
import { alone, compared, contenders, meanGoal, scenarios } from './scenarios.mjs'

const names = Object.keys(contenders)
const meanOf = (cells) => ({ used: mean(cells.map((cell) => cell.used)), throttled: mean(cells.map((cell) => cell.throttled)) })

function row(name, results) {
  const cell = (contender) => {
    const runs = results.filter((result) => result.scenario === name && result.contender === contender)
    if (runs.length === 0) return undefined
    const faults = sum(runs.map((run) => run.duplicates + run.out_of_order + (run.client_errors ?? 0)))
    return { faults, ...meanOf(runs.map((run) => ({ used: run.budget_used_pct, throttled: run.throttled_per_1000 }))) }
  }
  return { ...scenarios[name], cells: names.map(cell) }
}

/** The compared scenarios and their mean. Each row has one cell a contender, if that has run. */
export function comparison(results) {
  const rows = Object.keys(compared).map((name) => row(name, results))
  const columns = names.map((_, n) => rows.map(({ cells }) => cells[n]))
  const cells = columns.map((column) => (column.every(Boolean) ? meanOf(column) : undefined))
  return [...rows, { label: 'mean of these ten', goal: meanGoal, cells }]
}

export function table(results) {
  const rows = [...comparison(results), ...Object.keys(alone).map((name) => row(name, results))]
  const lines = rows.filter(({ cells }) => cells.some(Boolean)).map(({ label, goal, cells }) => {
    const ours = cells.at(-1)
    const met = ours && ours.used >= goal.used && ours.throttled <= goal.throttled && !ours.faults
    const figures = cells.map((cell) => (cell ? `${cell.used.toFixed(1)} / ${cell.throttled.toFixed(1)}` : ''))
    return [label.replace(/--.*/, '`$&`'), ...figures, `≥ ${goal.used} / ≤ ${goal.throttled}`, !ours ? '' : met ? 'yes' : '**no**']
  })
  const seeds = names.flatMap((name) => {
    const used = new Set(results.filter((result) => result.contender === name).map((result) => result.seed))
    return used.size > 0 ? `${contenders[name]}: ${[...used].sort().join(', ')}` : []
  })
  const ours = results.filter((result) => result.contender === 'ritmo')
  const total = (field, runs = ours) => sum(runs.map((run) => run[field] ?? 0))
  const about = (name, sentence) => [ours.filter((run) => run.scenario === name)].filter((runs) => runs.length > 0).map(sentence)
  const short = results.filter((result) => result.horizon !== scenarios[result.scenario].horizon)
  return [
    markdownTable(['Scenario', ...Object.values(contenders), 'Goal', 'Met'], lines),
    `Each cell is budget used % / 429s per 1,000 requests, as the mean over these seeds. ${seeds.join('; ')}.`,
    `Ritmo delivered ${total('delivered')} messages, with ${total('duplicates')} duplicates.`,
    ...about('wan', (runs) => `In the warm-up on \`wan\` it got ${total('throttled_in_warmup', runs)} 429s.`),
    ...about('proxies', (runs) => `The proxies' clients saw ${total('client_errors', runs)} answers other than 200.`),
    ...(short.length > 0 ? [`**${short.length} runs had another horizon than the standard one.**`] : []),
    '',
  ].join('\n')
}
