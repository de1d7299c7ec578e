// The API's enums as plain words: `bulk` for `PRIORITY_BULK`.
import { InvalidError } from './errors.js'

/** Who goes first when permits are scarce. */
export type Priority = 'urgent' | 'normal' | 'bulk'

/** @internal A value that only a newer coordinator knows comes as its number. */
export const word = (prefix: string, name: string | number): string =>
  typeof name === 'string' ? name.slice(prefix.length).toLowerCase() : 'unspecified'

const priorities = { urgent: 'PRIORITY_URGENT', normal: 'PRIORITY_NORMAL', bulk: 'PRIORITY_BULK' } as const

/** @internal */
export function priorityName(priority: Priority = 'normal') {
  if (!Object.hasOwn(priorities, priority)) throw new InvalidError('priority: must be urgent, normal or bulk')
  return priorities[priority]
}
