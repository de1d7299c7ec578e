-- An account's events. All those of one call go into one entry of a stream.
--
-- An event's position is the time of its entry and its number among all the account's events. An entry's
-- id is the position of its last event, so the entries after a position hold all the events after it.

local constants = require('constants')
local keys = require('outbox.keys')
local remind = require('outbox.remind')
local writes = require('outbox.writes')

local events = {}

local event, digits = constants.event, writes.digits

-- Events that pass the retention within this long of each other go together.
local FORGET_TOGETHER = 1000

-- `subject` is a job's id, or why the account is halted.
local function add(outbox, its_type, subject)
  local entry = outbox.entry
  if not entry then
    entry = { {}, {}, {} } -- an `Entry` of `src/outbox/events.rs`
    outbox.entry, outbox.changed = entry, true
    remind(outbox, outbox.now + outbox.record.retention)
  end
  local place = #entry[1] + 1
  entry[1][place], entry[2][place] = its_type, subject
  return entry
end

function events.of_job(outbox, job, its_type)
  local batches = add(outbox, its_type, job.id)[3]
  if batches[#batches] ~= job.batch then batches[#batches + 1] = job.batch end
end

function events.halted(outbox, reason)
  outbox.record.told_halted = true
  add(outbox, event.ACCOUNT_HALTED, reason)
end

-- Says nothing unless the last word was that the account is halted, or while its jobs are held.
function events.resumed(outbox)
  if not outbox.record.told_halted or outbox.record.held then return end
  outbox.record.told_halted = nil
  add(outbox, event.ACCOUNT_RESUMED, '')
end

-- The position of the newest event.
function events.last(outbox)
  return { outbox.record.event_time, outbox.record.event_count }
end

function events.any_after(outbox, position)
  local record = outbox.record
  return record.event_count > record.events_gone
    and (position[1] < record.event_time or position[1] == record.event_time and position[2] < record.event_count)
end

local function id_of(position)
  return digits(position[1]) .. '-' .. digits(position[2])
end

local function position_of(id)
  local time, number = string.match(id, '^(%d+)-(%d+)$')
  return { tonumber(time), tonumber(number) }
end

-- Writes this call's events. Returns whether a coordinator follows them.
function events.write(outbox)
  local entry, record = outbox.entry, outbox.record
  if not entry then return false end
  -- The clock of a new primary may be behind the old one's.
  record.event_time, record.event_count = math.max(record.event_time, outbox.now), record.event_count + #entry[1]
  redis.call('XADD', keys.events(outbox), id_of(events.last(outbox)), '', cmsgpack.pack(entry))
  return outbox.now < record.followed_until
end

-- Up to `most` entries, each as the position of its last event and its packed events.
function events.read(outbox, after, most)
  local entries = redis.call('XRANGE', keys.events(outbox), '(' .. id_of(after), '+', 'COUNT', digits(most))
  for i, entry in ipairs(entries) do entries[i] = { position_of(entry[1]), entry[2][2] } end
  return entries
end

-- Forgets up to `room` entries that have passed the retention.
function events.trim(outbox, room)
  local record, key = outbox.record, keys.events(outbox)
  if outbox.entry then remind(outbox, outbox.now + record.retention) end
  if record.events_gone == record.event_count then return end
  local passed = digits(math.max(0, outbox.now - record.retention))
  local old = room > 0 and redis.call('XRANGE', key, '-', passed, 'COUNT', digits(room)) or {}
  if #old > 0 then
    local last = position_of(old[#old][1])
    record.events_gone = last[2]
    if last[2] == record.event_count then return redis.call('DEL', key) end
    redis.call('XTRIM', key, 'MINID', id_of({ last[1], last[2] + 1 }))
  end
  local first = redis.call('XRANGE', key, '-', '+', 'COUNT', '1')[1]
  local due = first and position_of(first[1])[1] + record.retention
  if due then remind(outbox, due <= outbox.now and outbox.now or due + FORGET_TOGETHER) end
end

return events
