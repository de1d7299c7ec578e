-- Picks a page of jobs, oldest first, by their ids or else by `states`, `batch` and `to`.

local constants = require('constants')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local writes = require('outbox.writes')

local selection = {}

local state, PAGE = constants.state, constants.PAGE

local function add_range(outbox, ids, key, from, to, kind)
  for _, id in ipairs(writes.call(outbox, 'ZRANGE', key, from, to, kind, 'LIMIT', '0', writes.digits(PAGE + 1))) do
    ids[#ids + 1] = id
  end
end

local function of_recipient(outbox, pick)
  local ids = {}
  -- A colon comes just after the digits.
  add_range(outbox, ids, keys.recipients(outbox), '(' .. pick.to .. pick.after, '(' .. pick.to .. ':', 'BYLEX')
  for i = 1, #ids do ids[i] = string.sub(ids[i], #pick.to + 1) end
  return ids
end

local function in_states(outbox, pick, wanted)
  local ids = {}
  for its_state in pairs(wanted) do
    if its_state ~= state.SENDING then
      add_range(outbox, ids, keys.state(outbox, its_state, pick.batch), '(' .. pick.after, '+inf', 'BYSCORE')
    elseif not wanted[state.QUEUED] then
      for _, id in ipairs(writes.call(outbox, 'ZRANGE', keys.leases(outbox), '0', '-1')) do
        if tonumber(id) > tonumber(pick.after) then ids[#ids + 1] = id end
      end
    end
  end
  -- All ids have as many digits.
  table.sort(ids)
  return ids
end

-- Returns the jobs, and the id to go on after if there may be more.
function selection.page(outbox, pick)
  local wanted, page = {}, {}
  for _, its_state in ipairs(pick.states) do wanted[its_state] = true end
  local ids = pick.ids
  if #ids == 0 then ids = pick.to and of_recipient(outbox, pick) or in_states(outbox, pick, wanted) end
  local first = { unpack(ids, 1, math.min(#ids, PAGE)) }
  jobs.fetch(outbox, first)
  for _, id in ipairs(first) do
    local job = jobs.load(outbox, id)
    if job and wanted[job.state] and (pick.batch == '' or job.batch == pick.batch) then page[#page + 1] = job end
  end
  return page, #ids > PAGE and tonumber(ids[PAGE]) or nil
end

return selection
