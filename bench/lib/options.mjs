// Reads a benchmark's command line.
import { parseArgs } from 'node:util'

export function fail(message) {
  console.error(message)
  process.exit(2)
}

/** A string default makes an option that takes a value, and `false` a switch. */
export function options(defaults) {
  const entries = Object.entries(defaults).map(([name, value]) => [name, { type: typeof value, default: value }])
  try {
    const { values, positionals } = parseArgs({ options: Object.fromEntries(entries), allowPositionals: true })
    return { ...values, names: positionals }
  } catch (error) {
    return fail(`${error.message}\nbench/README.md lists the options.`)
  }
}

/** The chosen keys of `all`, or every key if none was chosen. */
export function choose(chosen, all) {
  const unknown = chosen.find((name) => !Object.hasOwn(all, name))
  if (unknown) fail(`There is no "${unknown}". Choose from: ${Object.keys(all).join(', ')}`)
  return chosen.length > 0 ? chosen : Object.keys(all)
}

export const list = (text) => text.split(',').filter(Boolean)
export const count = (text) => (/^[1-9]\d*$/.test(text) ? Number(text) : fail(`"${text}" is not a whole number above 0`))
