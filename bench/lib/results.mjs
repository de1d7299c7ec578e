// Keeps results between runs, so that a part of a benchmark can be run again.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'

export const readResults = (file) => (existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {})

export function saveResult(file, key, result) {
  mkdirSync(dirname(file), { recursive: true })
  writeFileSync(file, JSON.stringify({ ...readResults(file), [key]: result }, null, 1))
}
