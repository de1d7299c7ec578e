-- Takes a batch that may not send out of the turns, and puts it back, at a cost that does not grow with its jobs.
--
-- A parked batch keeps its ready jobs, but they do not count as claimable. So that it holds back nobody else,
-- the jobs of other batches overtake its jobs in their lines.

local constants = require('constants')
local due = require('outbox.due')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local lines = require('outbox.lines')
local queue = require('outbox.queue')
local rules = require('outbox.rules')
local writes = require('outbox.writes')

local parking = {}

local call, digits = writes.call, writes.digits
local URGENT, BULK = constants.rank.URGENT, constants.rank.BULK

-- Has upkeep look at every crossing again.
local function sort_again(outbox)
  outbox.record.sorted, outbox.changed = 0, true
  queue.remind(outbox, outbox.now)
end

-- Adds a batch's ready jobs to the claimable ones, or with a `sign` of -1 takes them off. Returns how many they are.
local function count(outbox, rank, batch, sign)
  local record, ready = outbox.record, call(outbox, 'ZCARD', keys.ready(outbox, rank, batch))
  local parked = (record.parked or 0) - sign
  record.ready[rank], record.parked = record.ready[rank] + sign * ready, parked > 0 and parked or nil
  sort_again(outbox)
  return ready
end

function parking.park(outbox, rank, batch, opens)
  if call(outbox, 'ZADD', keys.parked(outbox, rank), digits(opens), batch) == 1 then
    count(outbox, rank, batch, -1)
    call(outbox, 'ZREM', keys.turns(outbox, rank), batch)
  end
  queue.remind(outbox, opens)
end

local function unpark(outbox, rank, batch)
  if call(outbox, 'ZREM', keys.parked(outbox, rank), batch) == 1 and count(outbox, rank, batch, 1) > 0 then
    queue.give_turn(outbox, rank, batch, 'NX')
  end
end

-- Brings a batch in line with rules that have changed.
function parking.review(outbox, batch)
  for rank = URGENT, BULK do
    local opens = rules.window(outbox, rank, batch)
    if opens > 0 then parking.park(outbox, rank, batch, opens) else unpark(outbox, rank, batch) end
  end
  sort_again(outbox)
end

local function overtake(outbox, job)
  local front = jobs.load(outbox, job.before)
  if front.state == constants.state.SENDING then return end
  if rules.window(outbox, job.rank, job.batch) >= rules.window(outbox, front.rank, front.batch) then return end
  lines.swap(outbox, front, job)
  if job.before == '' then
    queue.withdraw(outbox, front)
    queue.make_ready(outbox, job)
  end
end

local function sort(outbox, room)
  local record = outbox.record
  local found = call(outbox, 'ZRANGE', keys.crossings(outbox), '(' .. digits(record.sorted or 0), '+inf', 'BYSCORE',
    'LIMIT', '0', digits(room), 'WITHSCORES')
  for at = 1, #found, 2 do
    local job = jobs.load(outbox, found[at])
    if job.before ~= '' then overtake(outbox, job) end
    record.sorted = tonumber(found[at + 1])
  end
  if #found > 0 then queue.remind(outbox, outbox.now) end
end

local function reopen(outbox, rank, room)
  local key = keys.parked(outbox, rank)
  local open = call(outbox, 'ZRANGE', key, '-inf', outbox.now_digits, 'BYSCORE', 'LIMIT', '0', digits(room))
  for _, batch in ipairs(open) do unpark(outbox, rank, batch) end
  local first = call(outbox, 'ZRANGE', key, '0', '0', 'WITHSCORES')[2]
  if first then queue.remind(outbox, tonumber(first)) end
end

-- Lets the batches go on whose hours have opened, and jobs overtake; up to `room` of each.
function parking.upkeep(outbox, room)
  if not outbox.record.parked then return end
  for rank = URGENT, BULK do reopen(outbox, rank, room) end
  sort(outbox, room)
end

-- Since when the longest-waiting job of a rank has been due, if there is one. While any batch is parked,
-- only the first job of each batch that is next in turn counts.
function parking.due_since(outbox, rank)
  if call(outbox, 'EXISTS', keys.parked(outbox, rank)) == 0 then return due.since(outbox, rank) end
  local since
  for _, batch in ipairs(call(outbox, 'ZRANGE', keys.turns(outbox, rank), '0', '9')) do
    local first = call(outbox, 'ZRANGE', keys.ready(outbox, rank, batch), '0', '0')[1]
    since = math.min(since or outbox.now, jobs.load(outbox, first).due)
  end
  return since
end

-- Some of the parked batches that have queued jobs, each with how many, and when it opens unless it is paused.
function parking.list(outbox, most)
  local list, seen = {}, {}
  if not outbox.record.parked then return list end
  for rank = URGENT, BULK do
    local found = call(outbox, 'ZRANGE', keys.parked(outbox, rank), '0', digits(most - 1), 'REV', 'WITHSCORES')
    for at = 1, #found, 2 do
      local batch, opens = found[at], tonumber(found[at + 1])
      local index = batch == '' and keys.ready(outbox, rank, batch) or keys.state(outbox, constants.state.QUEUED, batch)
      local queued = seen[batch] and 0 or call(outbox, 'ZCARD', index)
      if queued > 0 then
        list[#list + 1] = { batch = batch, queued = queued, opens = opens < constants.NEVER and opens or nil }
      end
      seen[batch] = true
    end
  end
  return list
end

return parking
