-- When a batch may send: not while it is paused, and only within its hours or else, for bulk jobs, the account's.
--
-- Lua knows no time zones, so hours are stored as runs of days on which they open 24 hours apart.

local constants = require('constants')
local keys = require('outbox.keys')
local writes = require('outbox.writes')

local rules = {}

local call = writes.call

local DAY = 86400000
-- The range and the zone as they were given; then for each run its first opening, how long it stays open, and its days.
local LABEL, RUN = '<Hc0Hc0', '<ddd'

-- The first opening and closing of which the closing is still to come. The last run never ends.
local function next_window(packed, now)
  local _, _, at = struct.unpack(LABEL, packed)
  while true do
    local first, length, days
    first, length, days, at = struct.unpack(RUN, packed, at)
    local day = math.max(0, math.floor((now - first - length) / DAY) + 1)
    if day < days or at > #packed then return first + day * DAY, first + day * DAY + length end
  end
end

function rules.is_paused(outbox, batch)
  return call(outbox, 'HEXISTS', keys.paused(outbox), batch) == 1
end

-- The time from which a batch's jobs of this rank may go, which is 0 if they may go now; and until when.
function rules.window(outbox, rank, batch)
  if not outbox.record.has_rules then return 0 end
  if rules.is_paused(outbox, batch) then return constants.NEVER end
  local found = call(outbox, 'HMGET', keys.hours(outbox), batch, '')
  local packed = batch ~= '' and found[1] or rank == constants.rank.BULK and found[2]
  if not packed then return 0 end
  local opens, closes = next_window(packed, outbox.now)
  return opens > outbox.now and opens or 0, closes
end

-- The range and zone of a batch's own hours, or of the account's if `batch` is empty.
function rules.hours(outbox, batch)
  local packed = call(outbox, 'HGET', keys.hours(outbox), batch)
  if not packed then return nil end
  local range, zone = struct.unpack(LABEL, packed)
  return { range = range, zone = zone }
end

local function set(outbox, key, batch, value)
  if value then call(outbox, 'HSET', key, batch, value) else call(outbox, 'HDEL', key, batch) end
  outbox.record.has_rules = redis.call('EXISTS', keys.paused(outbox), keys.hours(outbox)) > 0 or nil
  outbox.changed = true
end

function rules.set_paused(outbox, batch, paused)
  set(outbox, keys.paused(outbox), batch, paused and '')
end

function rules.set_hours(outbox, batch, hours)
  local parts = hours and { struct.pack(LABEL, #hours.range, hours.range, #hours.zone, hours.zone) }
  for i, run in ipairs(hours and hours.runs or {}) do
    parts[i + 1] = struct.pack(RUN, run.first, run.length, run.days)
  end
  set(outbox, keys.hours(outbox), batch, parts and table.concat(parts))
end

return rules
