-- Spacing: grants the turns that come within the caller's horizon, and says when the next one is.
--
-- A coordinator that is far from Redis cannot come back for every turn. So it is granted those of
-- its next two round trips, each with the time at which it starts.
local constants = require('constants')
local contenders = require('ledger.contenders')
local flights = require('ledger.flights')
local pending = require('ledger.pending')
local slots = require('ledger.slots')

local wire, cause = constants.ledger, constants.cause
local pack = struct.pack
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

-- Timers fire late. This much of a missed turn can be made up, or lateness would eat a high limit.
local CATCH_UP = 5
-- How long after its turn another coordinator's note still counts. A dead one delays the rest by this, once.
local GRACE = 100
-- Limits and pauses change without notice, so waiters look again at least this often.
local LOOK_AGAIN, LOOK_AGAIN_PAUSED = 1000, 250
-- While a slot waits for a report that may reach another coordinator, they look this many times a window.
local LOOKS_FOR_REPORTS = 20
-- And this often while as many requests are in flight as may be.
local LOOK_AGAIN_IN_FLIGHT = 50

local turns = {}

-- The next turn by spacing alone, and the spacing.
local function next_turn(ledger)
  local spacing = ledger.gap
  if ledger.is_spread == 1 and ledger.now < ledger.room_until and ledger.number < ledger.room_end then
    spacing = max(spacing, (ledger.room_until - ledger.turn) / (ledger.room_end - ledger.number + 1))
  end
  local turn = ledger.turn + ledger.turn_cost * spacing
  return turn > ledger.throttled_until and turn or ledger.throttled_until, spacing
end

-- The cost that the provider still has room for at `time`.
local function room(ledger, time)
  return time < ledger.room_until and ledger.room_end - ledger.number or math.huge
end

-- Frees slots up to the first moment from `time` to `last` at which `cost` more than `reserved` fits.
-- Returns that moment and the cost that fits beyond `reserved`, or nothing.
local function wait_for_slots(ledger, time, last, cost, reserved)
  if room(ledger, time) < cost + reserved then time = ledger.room_until end
  while time <= last do
    -- Permits that start within the same millisecond share a record.
    if time > ledger.freed_to then slots.free(ledger, ceil(time)) end
    time = ledger.freed_to
    local fits = slots.available(ledger, cost) - reserved
    if fits >= cost then return time, fits end
    time = max(time + 1, (slots.available_at(ledger, cost, reserved)))
  end
end

local function grant(ledger, call, index, count, start)
  local ask, now = call.contenders[index], ledger.now
  -- A permit that starts at once has yet to travel to its holder.
  local delay = now + call.transit > start and now + call.transit - start or 0
  local reply = call.reply
  reply[#reply + 1] = pack(wire.GRANT, wire.GRANTED, index, count, ledger.number, start - now, start + delay,
    ledger.limits[1].used + ledger.out)
  if ask.will_report == 1 then
    pending.add(ledger, count, ask.cost, start, delay + ask.patience)
    slots.keep(ledger, start + ask.patience + ledger.longest)
  else
    slots.hold(ledger, start + delay + ask.patience, count * ask.cost)
  end
  if ledger.most_in_flight > 0 then slots.keep(ledger, flights.add(ledger, count, ask.cost, start + delay)) end
  ledger.number, ask.got, ask.since = ledger.number + count * ask.cost, ask.got + count, ask.next_since
  contenders.note_skips(call.contenders, ledger, ask.rank, count)
end

-- Shares out the turns within the horizon. Returns the cost that it set aside for other coordinators.
function turns.share_out(ledger, call)
  local list, horizon = call.contenders, ledger.now + call.horizon
  local last_turn, reserved = horizon, 0
  local may_fly = ledger.most_in_flight > 0 and flights.room(ledger) or math.huge
  while ledger.paused == 0 and may_fly > 0 do
    local index, most = contenders.best(list, ledger)
    if not index then break end
    if most > may_fly then most = may_fly end
    local contender, turn, spacing = list[index], next_turn(ledger)
    local cost, leeway = contender.cost, CATCH_UP + (ledger.burst - 1) * ledger.gap
    if turn < ledger.now - leeway then turn = ledger.now - leeway end
    if turn > last_turn then break end

    if index > list.asks then
      local count = min(most, floor((last_turn - turn) / (cost * spacing)) + 1)
      contender.got, reserved, may_fly = contender.got + count, reserved + count * cost, may_fly - count
      last_turn = last_turn - count * cost * spacing
    else
      local start, fits = wait_for_slots(ledger, turn > ledger.now and turn or ledger.now, horizon, cost, reserved)
      if not start then break end
      if turn < start - leeway then turn = start - leeway end
      local count = 1
      if most > 1 then
        local span = max(0, min(start, last_turn) - turn)
        fits = min(fits, room(ledger, start) - reserved)
        count = min(most, floor(fits / cost), floor(span / (cost * spacing) + 0.001) + 1)
      end
      grant(ledger, call, index, count, start)
      ledger.turn, ledger.turn_cost, may_fly = turn + (count - 1) * cost * spacing, cost, may_fly - count
    end
  end
  return reserved
end

-- When the next permit can be granted at the earliest, when to ask for it, and why not before.
local function forecast(ledger, cost)
  local now = ledger.now
  if ledger.paused == 1 then return now + LOOK_AGAIN_PAUSED, now + LOOK_AGAIN_PAUSED, cause.PAUSED end
  local turn = max(now, (next_turn(ledger)))
  if room(ledger, turn) < cost then turn = ledger.room_until end
  local look_at, free_at = slots.available_at(ledger, cost, 0)
  if look_at > turn then look_at = min(look_at, max(free_at, now + ledger.limits[1].window / LOOKS_FOR_REPORTS)) end
  if ledger.most_in_flight > 0 and flights.room(ledger) <= 0 then look_at = max(look_at, now + LOOK_AGAIN_IN_FLIGHT) end
  return max(turn, free_at), max(turn, look_at), ledger.throttled_until > now and cause.THROTTLED or cause.BUDGET
end

-- Tells the caller when its remaining waiters can expect a permit, and shows them to the others.
function turns.plan_ahead(ledger, call, reserved)
  local list, now = call.contenders, ledger.now
  if not contenders.look_ahead(list) then
    if ledger.notes ~= '' then contenders.leave_notes(list, ledger, call.caller, now) end
    return
  end
  local index = contenders.best(list, ledger) or 1
  local cost = min(list[index].cost, ledger.most_cost)
  local turn, come_back, why = forecast(ledger, cost)
  if index > list.asks then come_back = come_back + min(GRACE, max(reserved, cost) * ledger.gap) end
  come_back = min(come_back, now + LOOK_AGAIN)
  contenders.leave_notes(list, ledger, call.caller, come_back + call.horizon + GRACE)
  call.reply[#call.reply + 1] =
    pack(wire.FORECAST, wire.WAITING, turn - now, come_back - now, why, contenders.elsewhere(list))
end

return turns
