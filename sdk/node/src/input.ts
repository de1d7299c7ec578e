// Checks what JavaScript callers give, since protobuf would make a text of anything, and skip a misspelt field.
import { InvalidError } from './errors.js'

/** Gives `value` back if it is an object with no field but the known ones. */
export function fieldsOf<T extends object>(name: string, value: T, known: (keyof T)[]): T {
  const list = () => known.join(', ')
  if (typeof value !== 'object' || !value) throw new InvalidError(`${name}: must be an object with any of ${list()}`)
  const unknown = Object.keys(value).find((field) => !known.includes(field as keyof T))
  if (unknown) throw new InvalidError(`${unknown}: is not a known field; expected ${list()}`)
  return value
}

/** An id or a code is often a number, and it is taken while it is exact. */
export function textOf(field: string, value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined
  if (typeof value === 'bigint' || (typeof value === 'number' && Number.isSafeInteger(value))) return String(value)
  if (typeof value !== 'string') throw new InvalidError(`${field}: must be a string`)
  if (/\p{Surrogate}/u.test(value)) throw new InvalidError(`${field}: holds half a character, as when a cut splits an emoji`)
  return value
}
