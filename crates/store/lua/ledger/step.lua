-- Steps budgets: takes their reports and their law's advice, and then grants what it can.
--
-- KEYS  the ledgers
-- ARGV  one string: a CALL, and for each ledger a STEP with its REPORTs and ASKs (best priority first);
--       then a number that stands for this run of Redis
-- Returns one string. For each ledger it has any GRANTs, a FORECAST if waiters are left and a
-- DESCRIPTION if one was asked for, and then an END, or else a FAILURE. `ledger/wire.rs` has the layouts.
local contenders = require('ledger.contenders')
local flights = require('ledger.flights')
local lost = require('ledger.lost')
local slots = require('ledger.slots')
local state = require('ledger.state')
local turns = require('ledger.turns')
local wire = require('constants').ledger

local pack, unpack_list, unpack = struct.pack, unpack, struct.unpack

-- A coordinator that has missed an order hears of it long before the ledger forgets a pause.
local KEEP_PAUSE = 300000

local function obey(ledger, orders, paused)
  if paused ~= ledger.paused then
    -- Sending resumes paced, with no burst for the time of the pause.
    ledger.throttled_until = math.max(ledger.throttled_until, ledger.now)
    ledger.durable = true
    slots.keep(ledger, ledger.now + KEEP_PAUSE)
  end
  ledger.orders, ledger.paused = orders, paused
end

local function throttle(ledger, wait)
  if ledger.now + wait <= ledger.throttled_until then return end
  ledger.throttled_until, ledger.durable = ledger.now + wait, true
  slots.keep(ledger, ledger.throttled_until)
end

local function describe(ledger, reply)
  local throttled = math.max(0, ledger.throttled_until - ledger.now)
  reply[#reply + 1] = pack(wire.DESCRIPTION, wire.DESCRIBED, ledger.paused, throttled, ledger.count)
  for i = 1, ledger.count do
    reply[#reply + 1] = pack(wire.USE, ledger.limits[i].window, ledger.limits[i].used + ledger.out)
  end
end

local function step(call, key, stored, at)
  local ledger, packed = call.ledger, call.packed
  local version, seen, seen_at, orders, paused, describes, wait, keep_until, terms, law, reports, asks
  version, seen, seen_at, orders, paused, describes, wait, keep_until, terms, law, reports, asks, at =
    unpack(wire.STEP, packed, at)
  if stored then state.load(ledger, stored, call.time) else state.create(ledger, terms, call.time) end
  if ledger.primary ~= call.primary then ledger.primary, ledger.inherited = call.primary, ledger.number end

  -- Advice counts only if it comes from the newest law. Reports, pauses and orders count in any case.
  local is_current = not stored or version == ledger.version
  if is_current then
    if terms ~= ledger.terms then slots.change_terms(ledger, terms) end
    if law ~= '' then ledger.law, ledger.version = law, ledger.version + 1 end
    if keep_until > ledger.keep_until then ledger.keep_until = keep_until end
  end
  local has_news = is_current and law ~= ''
  if orders > ledger.orders then
    has_news = has_news or stored or paused == 1
    obey(ledger, orders, paused)
  end
  if ledger.paused == 1 then slots.keep(ledger, ledger.now + KEEP_PAUSE) end
  if wait > 0 then throttle(ledger, wait) end
  if seen > 0 then lost.make_up(ledger, seen, seen_at, call.time) end

  for _ = 1, reports do
    local number, counted_by
    number, counted_by, at = unpack(wire.REPORT, packed, at)
    slots.settle(ledger, number, counted_by)
    if ledger.flights ~= '' then flights.land(ledger, number) end
  end
  slots.free(ledger, ledger.freed_to > ledger.now and ledger.freed_to or ledger.now)

  local reply = call.reply
  if describes == 1 then
    describe(ledger, reply)
  else
    contenders.read(call.contenders, ledger, packed, at, asks, call.caller)
    turns.plan_ahead(ledger, call, asks > 0 and turns.share_out(ledger, call) or 0)
  end
  if describes == 0 or has_news then state.save(ledger, key, call) end
  local newer = is_current and '' or state.law(ledger)
  reply[#reply + 1] = pack(wire.END, wire.ENDED, ledger.now, ledger.version, is_current and 1 or 0, #newer, newer)
end

return function(keys, args, time)
  local packed, reply = args[1], {}
  local caller, horizon, transit, at = unpack(wire.CALL, packed)
  local call = {
    packed = packed, time = time, caller = caller, horizon = horizon, transit = transit, reply = reply,
    primary = tonumber(args[2]), ledger = state.blank(), contenders = { asks = 0, count = 0 }, reach = redis.REPL_ALL,
  }
  local stored = redis.call('MGET', unpack_list(keys))
  for k = 1, #keys do
    local size, from = unpack('<I4', packed, at)
    -- One budget's trouble must not fail the others. Its ledger is saved last, so it stays as it was.
    local succeeded, problem = pcall(step, call, keys[k], stored[k], from)
    if not succeeded then
      problem = tostring(type(problem) == 'table' and problem.err or problem)
      reply[#reply + 1] = pack(wire.FAILURE, wire.FAILED, #problem, problem)
    end
    at = from + size
  end
  return table.concat(reply)
end
