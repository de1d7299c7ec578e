-- Queues messages: all of them, or none if a key has other content or the backlog is full.
--
-- The request is an `Enqueue` of `src/outbox/enqueue.rs`. After it come the digest and the body of each message.

local state = require('constants').state
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local lines = require('outbox.lines')
local marks = require('outbox.marks')
local queue = require('outbox.queue')
local script = require('outbox.script')
local writes = require('outbox.writes')

local function add(outbox, request, message, digest, body)
  local record, strings = outbox.record, outbox.strings
  record.last_id = record.last_id + 1
  local job = {
    id = writes.digits(record.last_id), key = message.key, batch = request.batch, to = message.to, rank = message.rank,
    trace = message.traceparent, size = #body, created = outbox.now, expires = message.expires or 0,
    notes = message.not_before and { not_before = message.not_before } or false,
    -- Named here, so that the table is made at its full size.
    state = nil, updated = nil, due = nil, before = nil, after = nil, attempts = nil, spent = nil,
  }
  jobs.add(outbox, job)
  writes.gather(outbox, 'HSET', keys.given(outbox), job.key, job.id .. ' ' .. digest)
  strings[#strings + 1], strings[#strings + 2] = keys.body(outbox, job.id), body
  queue.add(outbox, job, message.not_before or outbox.now)
  return job.id
end

return script.of(function(outbox, request, call)
  local messages, args, given = request.messages, call.args, {}
  for i = 1, #messages do given[i] = messages[i].key end
  local known = redis.call('HMGET', keys.given(outbox), unpack(given))

  local reply, new = { ids = {}, there = {}, conflicts = {}, full = false }, {}
  for i = 1, #messages do
    reply.ids[i], reply.there[i] = '', known[i] ~= false
    if known[i] then
      local id, digest = string.match(known[i], '^(%d+) (.*)$')
      reply.ids[i] = id
      if digest ~= args[2 * i] then reply.conflicts[#reply.conflicts + 1] = i - 1 end
    else
      new[#new + 1] = messages[i]
    end
  end
  if #new == 0 or #reply.conflicts > 0 then return reply end
  local queued = redis.call('ZCARD', keys.state(outbox, state.QUEUED)) - redis.call('ZCARD', keys.leases(outbox))
  reply.full = queued + request.room > request.max_backlog
  if reply.full or request.dry_run then return reply end

  lines.fetch(outbox, new)
  for i = 1, #messages do
    if not known[i] then reply.ids[i] = add(outbox, request, messages[i], args[2 * i], args[2 * i + 1]) end
  end
  marks.advance(outbox, 'changes')
  return reply
end)
