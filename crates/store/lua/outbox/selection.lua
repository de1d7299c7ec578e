-- Picks a page of jobs, by their ids or else by a filter. A pick is a `Selection` of `src/outbox/jobs.rs`.
--
-- Ids rise with the time at which jobs were queued, so the indexes by id serve for times too.

local constants = require('constants')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local message_ids = require('outbox.message_ids')
local writes = require('outbox.writes')

local selection = {}

local state, call, digits = constants.state, writes.call, writes.digits

local function add_range(outbox, pick, ids, key, from, to, kind)
  local limit = digits(pick.most + 1)
  local found = pick.newest_first and call(outbox, 'ZRANGE', key, from, to, kind, 'REV', 'LIMIT', '0', limit)
    or call(outbox, 'ZRANGE', key, from, to, kind, 'LIMIT', '0', limit)
  for _, id in ipairs(found) do ids[#ids + 1] = id end
end

local function is_ahead(pick, id)
  if not pick.after then return true end
  if pick.newest_first then return tonumber(id) < tonumber(pick.after) end
  return tonumber(id) > tonumber(pick.after)
end

local function of_recipient(outbox, pick)
  -- A colon comes just after the digits.
  local ids, from, to = {}, '', ':'
  if pick.newest_first then from, to = to, from end
  local prefix = '(' .. pick.to
  add_range(outbox, pick, ids, keys.recipients(outbox), prefix .. (pick.after or from), prefix .. to, 'BYLEX')
  for i = 1, #ids do ids[i] = string.sub(ids[i], #pick.to + 1) end
  return ids
end

-- The id of the first job in an index that was queued at `time` or later.
local function first_since(outbox, key, time)
  local low, high, first = 0, call(outbox, 'ZCARD', key), '+inf'
  while low < high do
    local middle = math.floor((low + high) / 2)
    local id = call(outbox, 'ZRANGE', key, digits(middle), digits(middle))[1]
    if jobs.origin(jobs.load(outbox, id)) >= time then high, first = middle, id else low = middle + 1 end
  end
  return first
end

local function start_in(outbox, pick, key)
  if pick.after then return '(' .. pick.after end
  if pick.newest_first then return pick.before and '(' .. first_since(outbox, key, pick.before) or '+inf' end
  return pick.since and first_since(outbox, key, pick.since) or '-inf'
end

local function is_newer(one, other) return one > other end

local function in_states(outbox, pick, wanted)
  local ids, last = {}, pick.newest_first and '-inf' or '+inf'
  for its_state in pairs(wanted) do
    if its_state ~= state.SENDING then
      local key = keys.state(outbox, its_state, pick.batch)
      add_range(outbox, pick, ids, key, start_in(outbox, pick, key), last, 'BYSCORE')
    elseif not wanted[state.QUEUED] then
      for _, id in ipairs(call(outbox, 'ZRANGE', keys.leases(outbox), '0', '-1')) do
        if is_ahead(pick, id) then ids[#ids + 1] = id end
      end
    end
  end
  -- All ids have as many digits.
  table.sort(ids, pick.newest_first and is_newer or nil)
  return ids
end

-- The one job that has the pick's key and message id, of which it may give either.
local function named(outbox, pick)
  local given = pick.key and call(outbox, 'HGET', keys.given(outbox), pick.key)
  local by_key = given and string.match(given, '^%d+')
  local sent = pick.message_id and message_ids.find(outbox, pick.message_id)
  local id = sent and sent.id or not pick.message_id and by_key
  return id and (not pick.key or id == by_key) and is_ahead(pick, id) and { id } or {}
end

local function candidates(outbox, pick, wanted)
  if #pick.ids > 0 then return pick.ids end
  if pick.key or pick.message_id then return named(outbox, pick) end
  return pick.to and of_recipient(outbox, pick) or in_states(outbox, pick, wanted)
end

local function fits(job, pick)
  return (pick.batch == '' or job.batch == pick.batch) and (not pick.to or job.to == pick.to)
    and job.updated >= (pick.changed_since or 0)
end

-- Returns the jobs, and the id to go on after if there may be more.
function selection.page(outbox, pick)
  local wanted, page = {}, {}
  for _, its_state in ipairs(pick.states) do wanted[its_state] = true end
  local ids = candidates(outbox, pick, wanted)
  local first = { unpack(ids, 1, math.min(#ids, pick.most)) }
  jobs.fetch(outbox, first)
  for _, id in ipairs(first) do
    local job = jobs.load(outbox, id)
    if job then
      local created = jobs.origin(job)
      local is_early, is_late = created < (pick.since or 0), created >= (pick.before or constants.NEVER)
      if pick.newest_first and is_early or not pick.newest_first and is_late then return page, nil end
      if wanted[job.state] and not is_early and not is_late and fits(job, pick) then page[#page + 1] = job end
    end
  end
  return page, #ids > pick.most and tonumber(ids[pick.most]) or nil
end

-- One job to look at, in place of one for each state. It may have gone, while older ones stay.
local function last_queued(outbox)
  local record = redis.call('GET', outbox.key)
  return record and jobs.load(outbox, digits(cmsgpack.unpack(record).last_id))
end

-- Makes a function that gives a time after which no picked job of an outbox was queued, or nil if it has none.
-- The pick must be for the newest first, and name no times.
function selection.newest_time(pick)
  local wanted = {}
  for _, its_state in ipairs(pick.states) do wanted[its_state] = true end
  local is_broad = #pick.states > 1 and pick.batch == '' and not (pick.to or pick.key or pick.message_id)
  return function(outbox)
    local job = is_broad and last_queued(outbox)
    local id = not job and candidates(outbox, pick, wanted)[1]
    job = job or id and jobs.load(outbox, id)
    return job and (jobs.origin(job)) or nil
  end
end

return selection
