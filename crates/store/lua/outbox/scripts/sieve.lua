-- Tells which of many outboxes are worth reading for a search, at a fraction of what reading costs. It writes nothing.
--
-- KEYS  the records of the outboxes
-- ARGV  one request in MessagePack, whose `jobs` is a pick of `outbox.selection`; without it, batches are sought
-- Returns for each outbox a time that nothing sought in it is newer than, or NOTHING.

local constants = require('constants')
local batches = require('outbox.batches')
local format_1 = require('outbox.format_1')
local keys = require('outbox.keys')
local selection = require('outbox.selection')

local NOTHING, ANY_TIME = -1, constants.NEVER
-- An outbox with more batches than this is simply read.
local MOST_BATCHES = 8

local function newest_batch(outbox)
  local names, newest = redis.call('ZRANGE', keys.watched(outbox), 0, MOST_BATCHES), nil
  if #names > MOST_BATCHES then return ANY_TIME end
  for _, name in ipairs(names) do newest = math.max(newest or 0, batches.started(outbox, name)) end
  return newest
end

return function(records, args)
  local pick, outboxes, old_keys, times = cmsgpack.unpack(args[1]).jobs, {}, {}, {}
  for i, key in ipairs(records) do
    outboxes[i] = { key = key, loaded = {}, names = {}, gathered = {} }
    old_keys[i] = format_1.key(outboxes[i])
  end
  -- Only a read upgrades an outbox.
  local may_be_old = redis.call('EXISTS', unpack(old_keys)) > 0
  local newest = pick and selection.newest_time(pick) or newest_batch
  for i, outbox in ipairs(outboxes) do times[i] = may_be_old and ANY_TIME or newest(outbox) or NOTHING end
  return times
end
