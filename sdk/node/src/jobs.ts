// The outbox's messages, jobs and events as plain values.
import { randomUUID } from 'node:crypto'
import { InvalidError } from './errors.js'
import type { Timestamp__Output as Timestamp } from './generated/google/protobuf/Timestamp.js'
import type { Event__Output } from './generated/ritmo/v1/Event.js'
import type { Job__Output } from './generated/ritmo/v1/Job.js'
import type { Message as WireMessage } from './generated/ritmo/v1/Message.js'
import { fieldsOf, textOf } from './input.js'
import { type Priority, priorityName, word } from './words.js'

/** One WhatsApp message. It needs `text`, `mediaUrl` or `extra`. */
export interface Message {
  /** A number with its country code, or a group. */
  to: string
  /** The text, or the caption of the media. */
  text?: string
  mediaUrl?: string
  /** One key gives one job, so a call with a key is safe to repeat. */
  key?: string
  priority?: Priority
  notBefore?: Date
  expiresAt?: Date
  /** The provider's own fields, merged into the request's body. */
  extra?: Record<string, unknown>
}

/** A message is durable. */
export interface Queued {
  id: string
  /** Its key already had this job. */
  alreadyThere: boolean
}

export type JobState = 'queued' | 'sending' | 'sent' | 'failed' | 'unknown' | 'cancelled' | 'expired'

export interface Job {
  id: string
  account: string
  batch: string
  key: string
  to: string
  text: string
  state: JobState
  /** The provider's id for the message, its HTTP status and its error code, from the latest attempt. */
  messageId?: string
  status?: number
  code?: string
  createdAt?: Date
  updatedAt?: Date
  /** These three come from the provider's receipts. */
  deliveredAt?: Date
  readAt?: Date
  undeliverableAt?: Date
}

export interface AccountEvent {
  /** Give it as `after` to go on from here. */
  cursor: string
  /** Such as `job.sent`, `job.failed` or `account.halted`. */
  type: string
  timestamp?: Date
  account: string
  jobId?: string
  /** The job as it is now, unless it has gone. */
  job?: Job
  /** Why the account was halted. */
  reason?: string
  /** How many events before this one had passed the retention unread. */
  missed: number
}

const FIELDS: (keyof Message)[] = ['to', 'text', 'mediaUrl', 'key', 'priority', 'notBefore', 'expiresAt', 'extra']

const dateOf = (time: Timestamp | null) => (time ? new Date(1000 * time.seconds + time.nanos / 1e6) : undefined)

function timestampOf(field: string, date: Date | undefined): Timestamp | undefined {
  if (date === undefined) return undefined
  if (!(date instanceof Date) || Number.isNaN(date.getTime())) throw new InvalidError(`${field}: must be a valid Date`)
  const seconds = Math.floor(date.getTime() / 1000)
  return { seconds, nanos: 1e6 * (date.getTime() - 1000 * seconds) }
}

/** @internal A message with no key gets a random one, so that failing over never queues it twice. */
export function wireMessage(message: Message): WireMessage {
  const { to, text, mediaUrl, key, priority, notBefore, expiresAt, extra } = fieldsOf('message', message, FIELDS)
  return {
    to: textOf('to', to),
    text: textOf('text', text),
    mediaUrl: textOf('mediaUrl', mediaUrl),
    key: textOf('key', key) || randomUUID(),
    priority: priorityName(priority),
    notBefore: timestampOf('notBefore', notBefore),
    expiresAt: timestampOf('expiresAt', expiresAt),
    extraJson: extra && JSON.stringify(extra),
  }
}

/** @internal */
export function jobOf(job: Job__Output): Job {
  const { id, account, batch, message } = job
  const latest = job.attempts.at(-1)
  return {
    id,
    account,
    batch,
    key: message?.key ?? '',
    to: message?.to ?? '',
    text: message?.text ?? '',
    state: word('JOB_STATE_', job.state) as JobState,
    messageId: latest?.messageId || undefined,
    status: latest?.status || undefined,
    code: latest?.code || undefined,
    createdAt: dateOf(job.createdAt),
    updatedAt: dateOf(job.updatedAt),
    deliveredAt: dateOf(job.deliveredAt),
    readAt: dateOf(job.readAt),
    undeliverableAt: dateOf(job.undeliverableAt),
  }
}

/** @internal */
export function eventOf({ cursor, type, timestamp, account, jobId, job, reason, missed }: Event__Output): AccountEvent {
  return {
    cursor,
    type: word('EVENT_TYPE_', type).replace('_', '.'),
    timestamp: dateOf(timestamp),
    account,
    jobId: jobId || undefined,
    job: job ? jobOf(job) : undefined,
    reason: reason || undefined,
    missed,
  }
}
