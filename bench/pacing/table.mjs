// Turns the scores of runs into means, and those into a Markdown table.
import { markdownTable, mean, sum } from '../lib/rig.mjs'
import { DISTURBED_MS, wasDisturbed } from './room.mjs'
import { alone, compared, contenders, scenarios } from './scenarios.mjs'

/** The contenders that have run, and Ritmo last. */
const namesIn = (results) => Object.keys(contenders).filter((name) => name === 'ritmo' || results.some((result) => result.contender === name))
const meanOf = (cells) => ({ used: mean(cells.map((cell) => cell.used)), throttled: mean(cells.map((cell) => cell.throttled)) })

function row(name, results) {
  const cell = (contender) => {
    const scenario = (contender !== 'ritmo' && scenarios[name].peersAs) || name
    const runs = results.filter((result) => result.scenario === scenario && result.contender === contender)
    if (runs.length === 0) return undefined
    const faults = sum(runs.map((run) => run.duplicates + run.out_of_order + (run.client_errors ?? 0)))
    return { faults, ...meanOf(runs.map((run) => ({ used: run.budget_used_pct, throttled: run.throttled_per_1000 }))) }
  }
  const { like, goal } = scenarios[name]
  const workers = like && row(like, results).cells.at(-1)
  const used = workers ? Number((workers.used - 1).toFixed(1)) : goal.used
  return { ...scenarios[name], goal: { ...goal, used }, cells: namesIn(results).map(cell) }
}

function meanRow(label, rows) {
  const columns = rows[0].cells.map((_, n) => rows.map(({ cells }) => cells[n]))
  return { label, cells: columns.map((column) => (column.every(Boolean) ? meanOf(column) : undefined)) }
}

/** The compared scenarios and their means. Each row has one cell for each of `names`, if that has run. */
export function comparison(results) {
  const rows = Object.keys(compared).map((name) => row(name, results))
  // A peer is told its limit once, so a changed plan alone would decide the mean.
  const steady = rows.filter(({ options }) => !options.includes('--change'))
  const means = [meanRow(`mean of these ${rows.length}`, rows), meanRow(`mean of the ${steady.length} with one plan`, steady)]
  return { names: namesIn(results), rows: [...rows, ...means] }
}

export function table(results) {
  const names = namesIn(results)
  const rows = [...comparison(results).rows, ...Object.keys(alone).map((name) => row(name, results))]
  const lines = rows.filter(({ cells }) => cells.some(Boolean)).map(({ label, goal, cells }) => {
    const ours = cells.at(-1)
    const met = ours && goal && ours.used >= goal.used && ours.throttled <= goal.throttled && !ours.faults
    const figures = cells.map((cell) => (cell ? `${cell.used.toFixed(1)} / ${cell.throttled.toFixed(1)}` : ''))
    return [label.replace(/--.*/, '`$&`'), ...figures, goal ? `≥ ${goal.used} / ≤ ${goal.throttled}` : '', !ours || !goal ? '' : met ? 'yes' : '**no**']
  })
  const seeds = names.flatMap((name) => {
    const used = new Set(results.filter((result) => result.contender === name).map((result) => result.seed))
    return used.size > 0 ? `${contenders[name]}: ${[...used].sort().join(', ')}` : []
  })
  const ours = results.filter((result) => result.contender === 'ritmo')
  const total = (field, runs = ours) => sum(runs.map((run) => run[field] ?? 0))
  const disturbed = results.filter(wasDisturbed)
  const about = (name, sentence) => [ours.filter((run) => run.scenario === name)].filter((runs) => runs.length > 0).map(sentence)
  const short = results.filter((result) => result.horizon !== scenarios[result.scenario].horizon)
  return [
    markdownTable(['Scenario', ...names.map((name) => contenders[name]), 'Goal', 'Met'], lines),
    `Each cell is budget used % / 429s per 1,000 requests, as the mean over these seeds. ${seeds.join('; ')}.`,
    `Ritmo delivered ${total('delivered')} messages, with ${total('duplicates')} duplicates.`,
    ...about('wan', (runs) => `In the warm-up on \`wan\` it got ${total('throttled_in_warmup', runs)} 429s.`),
    ...about('proxies', (runs) => `The proxies' clients saw ${total('client_errors', runs)} answers other than 200.`),
    ...(disturbed.length > 0 ? [`**In ${disturbed.length} runs, ${ours.filter(wasDisturbed).length} of them Ritmo's, a process that woke waited over ${DISTURBED_MS} ms for a core on average.**`] : []),
    ...(short.length > 0 ? [`**${short.length} runs had another horizon than the standard one.**`] : []),
    '',
  ].join('\n')
}
