-- Reads and changes an account's opt-out list. The request is an `OptOutCall` of `src/outbox/opt_outs.rs`.

local keys = require('outbox.keys')
local lines = require('outbox.lines')
local marks = require('outbox.marks')
local rank = require('constants').rank
local script = require('outbox.script')

-- When a recipient was added. Their plain form follows.
local SINCE = '<d'

local calls = {}

local function conclude(outbox, changed)
  outbox.record.has_opt_outs = redis.call('EXISTS', keys.opt_outs(outbox)) == 1 or nil
  marks.advance(outbox, 'changes')
  return changed
end

function calls.add(outbox, request)
  local key, since, added, heads = keys.opt_outs(outbox), struct.pack(SINCE, outbox.now), 0, {}
  for i, to in ipairs(request.recipients) do
    added = added + redis.call('HSETNX', key, to, since .. request.plain[i])
    heads[2 * i - 1], heads[2 * i] = { rank = rank.NORMAL, to = to }, { rank = rank.BULK, to = to }
  end
  -- A job for one of them may have been claimed ahead.
  outbox.recall = next(outbox.record.sending) ~= nil and lines.exist(outbox, heads)
  return conclude(outbox, added)
end

function calls.remove(outbox, request)
  return conclude(outbox, redis.call('HDEL', keys.opt_outs(outbox), unpack(request.recipients)))
end

function calls.list(outbox, request)
  local key, entries = keys.opt_outs(outbox), {}
  local page = request.to and { '0', { request.to, redis.call('HGET', key, request.to) or nil } }
    or redis.call('HSCAN', key, request.cursor, 'COUNT', '500')
  for at = 2, #page[2], 2 do
    local since, plain_at = struct.unpack(SINCE, page[2][at])
    entries[#entries + 1] = { string.sub(page[2][at], plain_at), since }
  end
  return { entries = entries, cursor = page[1], total = redis.call('HLEN', key) }
end

return script.of(function(outbox, request) return calls[request.kind](outbox, request) end)
