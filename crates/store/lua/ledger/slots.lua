-- Slots. A request is pending from its grant to its report. Then each limit holds it until one
-- window after it was counted.
local held = require('ledger.held')
local pending = require('ledger.pending')
local terms = require('ledger.terms')

local min, max = math.min, math.max

local slots = {}

function slots.keep(ledger, time)
  if time > ledger.keep_until then ledger.keep_until = time end
end

function slots.hold(ledger, counted_by, cost)
  local now, limits = ledger.now, ledger.limits
  -- With a backlog, each permit goes at its turn, give or take a timer's lateness.
  local has_slack = now > ledger.turn + 1.25 * ledger.turn_cost * ledger.gap + 5
  for i = 1, ledger.count do
    local free_at = counted_by + limits[i].window
    if free_at > now then held.add(limits[i], free_at, cost, has_slack) end
  end
  slots.keep(ledger, counted_by + ledger.longest)
end

-- Frees all that is free at `time`, which may lie a little ahead.
function slots.free(ledger, time)
  ledger.freed_to = time
  while ledger.out > 0 do
    local counted_by, cost = pending.take_overdue(ledger, time)
    if not counted_by then break end
    slots.hold(ledger, counted_by, cost)
  end
  for i = 1, ledger.count do held.free(ledger.limits[i], time) end
end

-- Settles the slot of a reported permit. A `counted_by` of 0 says that it was not used.
function slots.settle(ledger, number, counted_by)
  local start, cost = pending.take(ledger, number)
  if not start then return end
  if counted_by > 0 then
    -- A coordinator only estimates this clock, but the request surely lies between its grant and now.
    if counted_by > ledger.now then counted_by = ledger.now end
    slots.hold(ledger, counted_by > start and counted_by or start, cost)
  elseif number + cost == ledger.number then
    -- Nothing came after it, so its turn is free too.
    ledger.turn_cost = 0
  end
end

-- The cost that every limit has free. A request that is dearer than the part of a limit that we may
-- use still fits, alone, once that limit is empty.
function slots.available(ledger, cost)
  local least = math.huge
  for i = 1, ledger.count do
    local limit = ledger.limits[i]
    local free = (limit.own > cost and limit.own or cost) - limit.used - ledger.out
    if free < least then least = free end
  end
  return least
end

-- When `cost` more than `reserved` may be free: if no report comes, and at the earliest if one does.
function slots.available_at(ledger, cost, reserved)
  local unreported, reported = 0, 0
  for i = 1, ledger.count do
    local limit = ledger.limits[i]
    local short = cost + reserved - (max(limit.own, cost) - limit.used - ledger.out)
    if short > 0 then
      local freed_at, start, counted_by = held.freed_at(limit, short), math.huge, math.huge
      if ledger.out > 0 then start, counted_by = pending.oldest(ledger) end
      unreported = max(unreported, min(freed_at, counted_by + limit.window))
      reported = max(reported, min(freed_at, start + limit.window))
    end
  end
  return unreported, reported
end

-- A new window inherits the slots of the longest old one, so that a change gives no free refill.
function slots.change_terms(ledger, packed)
  local old, longest = {}, ledger.longest
  for i = 1, ledger.count do
    local limit = ledger.limits[i]
    old[limit.window] = { window = limit.window, used = limit.used, held = limit.held }
  end
  terms.read(ledger, packed)
  -- A longer window brings the ledger into the append-only file.
  if ledger.longest > longest then ledger.durable = true end
  for i = 1, ledger.count do
    local limit = ledger.limits[i]
    local same = old[limit.window]
    if same then limit.used, limit.held = same.used, same.held else held.inherit(limit, old[longest]) end
  end
  if ledger.longest > longest and ledger.limits[ledger.count].used + ledger.out > 0 then
    slots.keep(ledger, ledger.now + ledger.longest)
  end
  slots.keep(ledger, ledger.room_until)
end

return slots
