-- Slots. A request is `pending` from its grant to its report, and counts against every limit.
-- Then it is `held` by each limit until `counted_by + window`.

local HELD, HELD_SIZE = '<dd', 16 -- when it is free, cost; earliest first
local PENDING, PENDING_SIZE = '<ddfI4I4', 28 -- first number, granted, patience, cost, a bit for each open permit
local PER_RECORD, MOST_RECORDS = 30, 1024

local function hold_for(i, free_at, cost)
  if free_at <= now then return end
  -- A high limit rounds up to coarse steps, and the coarser the further it is from binding,
  -- so that its memory stays bounded.
  if requests[i] > 256 then
    local step = window[i] / (used[i] * 64 < requests[i] and 4 or 256)
    free_at = ceil(free_at / step) * step
  end
  used[i] = used[i] + cost
  keep(free_at)
  local list = held[i]
  local before, after = #list, #list
  while before > 0 do
    local other, its_cost = unpack(HELD, list, before - HELD_SIZE + 1)
    if other < free_at then break end
    before = before - HELD_SIZE
    if other == free_at then
      cost = cost + its_cost
      break
    end
    after = before
  end
  local slot = pack(HELD, free_at, cost)
  if after < #list then slot = slot .. sub(list, after + 1) end
  held[i] = before > 0 and sub(list, 1, before) .. slot or slot
end

local function hold(counted_by, cost)
  for i = 1, limits do hold_for(i, counted_by + window[i], cost) end
end

-- Records `count` new permits. Each is counted `patience` after now unless a report says otherwise.
local function add_pending(first, count, cost, patience)
  for done = 0, count - 1, PER_RECORD do
    local open = 2 ^ min(PER_RECORD, count - done) - 1
    pending = pending .. pack(PENDING, first + done * cost, now, patience, cost, open)
  end
  out = out + count * cost
  keep(now + patience + window[limits])
end

-- Takes a permit out of `pending`. Returns its grant time and cost, or nothing if it is not there,
-- which is what makes a repeated report harmless.
local function take_pending(permit)
  local low, high = 0, #pending / PENDING_SIZE - 1
  if high < 0 then return end
  while low < high do
    local middle = ceil((low + high) / 2)
    if unpack('<d', pending, middle * PENDING_SIZE + 1) <= permit then low = middle else high = middle - 1 end
  end
  local start = low * PENDING_SIZE
  local first, granted, patience, cost, open = unpack(PENDING, pending, start + 1)
  local index = (permit - first) / cost
  if index < 0 or index >= PER_RECORD or index % 1 ~= 0 or bit.band(open, 2 ^ index) == 0 then return end
  open = open - 2 ^ index
  local record = open > 0 and pack(PENDING, first, granted, patience, cost, open) or ''
  pending = #pending == PENDING_SIZE and record
    or sub(pending, 1, start) .. record .. sub(pending, start + PENDING_SIZE + 1)
  out = out - cost
  return granted, cost
end

-- Until this time a report can still change when a pending record is counted.
local function reportable_until(granted, patience)
  return granted + patience + min(window[1], 60000)
end

local function free_slots()
  local at, size = 1, #pending
  while at < size do
    local _, granted, patience, cost, open = unpack(PENDING, pending, at)
    if reportable_until(granted, patience) > now and size - at < MOST_RECORDS * PENDING_SIZE then break end
    local silent = 0
    while open > 0 do silent, open = silent + cost, bit.band(open, open - 1) end
    out, at = out - silent, at + PENDING_SIZE
    hold(granted + patience, silent)
  end
  if at > 1 then pending = sub(pending, at) end

  for i = 1, limits do
    local list = held[i]
    at, size = 1, #list
    while at < size do
      local free_at, cost = unpack(HELD, list, at)
      if free_at > now then break end
      used[i], at = used[i] - cost, at + HELD_SIZE
    end
    if at > 1 then held[i] = sub(list, at) end
  end
end

-- The earliest time at which every limit can have `cost` slots free.
local function slots_free_at(cost)
  local latest = now
  for i = 1, limits do
    local short = min(cost, own[i]) - (own[i] - used[i] - out)
    if short > 0 then
      local time, list = NEVER, held[i]
      for at = 1, #list, HELD_SIZE do
        local free_at, its_cost = unpack(HELD, list, at)
        short = short - its_cost
        if short <= 0 then
          time = free_at
          break
        end
      end
      if out > 0 then
        -- Its report may reach another coordinator at any moment, so look again soon.
        local _, granted, patience = unpack(PENDING, pending)
        local soon = min(now + window[1] / 20, reportable_until(granted, patience))
        time = min(time, max(granted + window[i], soon))
      end
      latest = max(latest, time)
    end
  end
  return latest
end

-- When Redis has lost recent grants, assumes the worst: a full window of them, ending now.
local function assume_spent()
  local steps = min(own[1], 256)
  local step = ceil(own[1] / steps)
  held[1], used[1] = '', 0
  for later = 0, own[1] - 1, step do
    local age = max(0, later - burst + 1) * gap
    hold_for(1, now + min(guard * window[1], 500) + window[1] - age, min(step, own[1] - later))
  end
  born = 0
end
