// Draws the comparison as two panels of bars: budget used, and 429s.
import { contenders } from './scenarios.mjs'

const COLOURS = { 'bottleneck-even': '#c9ced6', 'bottleneck-margin': '#8d96a3', 'bullmq-margin': '#e69f00', ritmo: '#0072b2' }
const [LABELS, PANEL, GUTTER, BAR, TOP] = [230, 280, 60, 10, 70]

const text = (x, y, words, style = '') => `<text x="${x}" y="${y}" ${style}>${words}</text>`
const box = (x, y, width, fill) => `<rect x="${x}" y="${y}" width="${width.toFixed(1)}" height="${BAR - 1}" fill="${fill}"/>`

export function chart({ names, rows: allRows }) {
  const rowHeight = names.length * BAR + 12
  const rows = allRows.filter(({ cells }) => cells.some(Boolean))
  const most = Math.max(1, ...rows.flatMap(({ cells }) => cells.map((cell) => cell?.throttled ?? 0)))
  const panels = [
    { x: LABELS, field: 'used', full: 100, title: 'Budget used, % (more is better)' },
    { x: LABELS + PANEL + GUTTER, field: 'throttled', full: most, title: '429s per 1,000 requests (fewer is better)' },
  ]
  const legend = names.flatMap((name, n) => [box(LABELS + 160 * n, 14, 14, COLOURS[names[n]]), text(LABELS + 160 * n + 20, 23, contenders[name])])
  const bars = rows.flatMap(({ label, cells }, r) => [
    text(LABELS - 10, TOP + r * rowHeight + (names.length * BAR) / 2 + 4, label, 'text-anchor="end"'),
    ...panels.flatMap(({ x, field, full }) => cells.flatMap((cell, n) => {
      if (!cell) return []
      const [y, width] = [TOP + r * rowHeight + n * BAR, (PANEL * cell[field]) / full]
      return [box(x, y, width, COLOURS[names[n]]), text(Math.round(x + width + 4), y + 8, cell[field].toFixed(1), 'font-size="9"')]
    })),
  ])
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${LABELS + 2 * (PANEL + GUTTER)} ${TOP + rows.length * rowHeight}" font-family="sans-serif" font-size="12" fill="#1f2328">`,
    '<title>Budget used and 429s, for Ritmo and its peers</title>',
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...legend,
    ...panels.map(({ x, title }) => text(x, TOP - 14, title, 'font-weight="bold"')),
    ...bars,
    '</svg>\n',
  ].join('\n')
}
