-- Queues messages: all of them, or none if a key has other content or the backlog is full.
--
-- The request is an `Enqueue` of `src/outbox/enqueue.rs`. After it come the digests of the messages, and then
-- their bodies, and then any fingerprints. A dry run has only keys and digests.

local state = require('constants').state
local history = require('outbox.history')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local lines = require('outbox.lines')
local marks = require('outbox.marks')
local queue = require('outbox.queue')
local script = require('outbox.script')
local writes = require('outbox.writes')

local function add(outbox, request, place, digest, body)
  local record, key, message = outbox.record, request.keys[place], request.messages[place]
  record.last_id = record.last_id + 1
  local job = jobs.add(outbox, writes.digits(record.last_id), key, request.batch, message, body, outbox.now)
  writes.gather(outbox, 'HSET', keys.given(outbox), key, job.id .. ' ' .. digest)
  queue.add(outbox, job, message.not_before or outbox.now)
  return job.id
end

return script.of(function(outbox, request, call)
  local count, args = #request.keys, call.args
  local known = redis.call('HMGET', keys.given(outbox), unpack(request.keys))
  local reply, there = { ids = {}, there = {}, conflicts = {}, full = false }, 0
  for i = 1, count do
    reply.ids[i], reply.there[i] = '', known[i] ~= false
    if known[i] then
      local id, digest = string.match(known[i], '^(%d+) (.*)$')
      reply.ids[i], there = id, there + 1
      if digest ~= args[1 + i] then reply.conflicts[#reply.conflicts + 1] = i - 1 end
    end
  end
  if there == count or #reply.conflicts > 0 then return reply end
  local queued = redis.call('ZCARD', keys.state(outbox, state.QUEUED)) - redis.call('ZCARD', keys.leases(outbox))
  reply.full = queued + request.room > request.max_backlog
  if reply.full or not request.messages then return reply end

  lines.fetch(outbox, request.messages)
  for i = 1, count do
    if not known[i] then reply.ids[i] = add(outbox, request, i, args[1 + i], args[1 + count + i]) end
  end
  if request.history_lasts then
    local fingerprints = {}
    for i = 1, count do fingerprints[i] = known[i] and '' or args[1 + 2 * count + i] end
    history.add(outbox, request.batch, fingerprints, request.history_lasts)
  end
  marks.advance(outbox, 'changes')
  return reply
end)
