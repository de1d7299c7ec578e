-- The slots that one limit holds for requests that have been counted: `limit.held` lists when each is
-- free, earliest first, and `limit.used` is their cost.

local pack, unpack, sub = struct.pack, struct.unpack, string.sub

local ENTRY, SIZE = '<dI4', 12 -- when it is free, cost
-- A limit of more requests than this frees its slots in this many steps a window, which bounds its memory.
local FINE_STEPS = 256
-- While a budget has slack, slots are freed in these fewer steps. Lua hashes every byte of every string,
-- so a short list makes a cheap step.
local COARSE_STEPS = 16

local held = {}

-- `has_slack` says that nobody is being kept waiting.
function held.add(limit, free_at, cost, has_slack)
  local window, list = limit.window, limit.held
  if limit.requests > FINE_STEPS then free_at = free_at + -free_at % (window / FINE_STEPS) end
  -- Entries from this time on are merged into the new one.
  local from = free_at
  if has_slack and 4 * limit.used < 3 * limit.own then from = free_at - free_at % (window / COARSE_STEPS) end
  limit.used = limit.used + cost

  local before, after = #list, #list
  while before > 0 do
    local other, its_cost = unpack(ENTRY, list, before - SIZE + 1)
    if other < from then break end
    before = before - SIZE
    if other <= free_at then
      cost = cost + its_cost
      break
    end
    after = before
  end
  local entry = pack(ENTRY, free_at, cost)
  if after < #list then entry = entry .. sub(list, after + 1) end
  limit.held = before == 0 and entry or (before == #list and list or sub(list, 1, before)) .. entry
end

function held.free(limit, time)
  local list, at = limit.held, 1
  while at < #list do
    local free_at, cost = unpack(ENTRY, list, at)
    if free_at > time then break end
    limit.used, at = limit.used - cost, at + SIZE
  end
  if at > 1 then limit.held = sub(list, at) end
end

-- When slots of this cost will have been freed.
function held.freed_at(limit, cost)
  local list = limit.held
  for at = 1, #list, SIZE do
    local free_at, its_cost = unpack(ENTRY, list, at)
    cost = cost - its_cost
    if cost <= 0 then return free_at end
  end
  return math.huge
end

-- Makes `limit` hold the requests of `old`, a limit with another window.
function held.inherit(limit, old)
  limit.used, limit.held = 0, ''
  for at = 1, #old.held, SIZE do
    local free_at, cost = unpack(ENTRY, old.held, at)
    held.add(limit, free_at - old.window + limit.window, cost)
  end
end

return held
