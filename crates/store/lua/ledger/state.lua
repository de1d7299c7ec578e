-- A ledger, and the one packed string that stores it. Times are in milliseconds.
local terms = require('ledger.terms')

local pack, unpack = struct.pack, struct.unpack
local floor, ceil = math.floor, math.ceil

local VERSION = 1
local STATE, FURTHER_LIMIT = '<BddddddI4ddddBffdBc0Hc0I4c0Hc0dI4c0', '<dI4c0'
-- A ledger outlives its last slot by this many seconds, so that steady traffic keeps its law.
local LINGER = 5
-- The slots of a window up to this are free again before Redis has restarted, so they are not worth an fsync.
local FLEETING = 2000

local state = {}

-- A table to load ledgers into. A call uses one for all of its budgets, since making a table costs
-- more than a step.
function state.blank()
  return {
    now = 0, -- the ledger's own time, which is Redis's plus `skew`, and never goes back
    skew = 0,
    born = 0, -- the numbers of its first and its next permit; a permit takes as many as it costs
    number = 0,
    turn = 0, -- the turn of the last permit, and its cost; spacing counts from these
    turn_cost = 0,
    freed_to = 0, -- slots have been freed up to this time, so no permit may start before it
    throttled_until = 0,
    paused = 0, -- an operator's pause (0 or 1), and the version of the orders that say so
    orders = 0,
    skipped = { 0, 0, 0 }, -- by priority: permits that went to others while it waited
    notes = '', -- the waiters of other coordinators; see `ledger.contenders`
    pending = '', -- the permits that have no report yet, and their cost; see `ledger.pending`
    out = 0,
    terms = false, -- `ledger.terms` unpacks these into the fields that it lists
    limits = {},
    law = '', -- never read here
    version = 0, -- of the law
    keep_until = 0,
    durable = false, -- whether this step must reach the append-only file
  }
end

-- Starts a ledger anew, on the given terms.
function state.create(ledger, packed_terms, time)
  -- Numbers start from the clock, so that nothing from an earlier life matches one of this.
  local first = floor(time * 1000)
  ledger.now, ledger.skew, ledger.born, ledger.number, ledger.version = time, 0, first, first, first
  ledger.turn, ledger.turn_cost, ledger.freed_to, ledger.throttled_until = 0, 0, 0, 0
  ledger.paused, ledger.orders, ledger.skipped[2], ledger.skipped[3] = 0, 0, 0, 0
  ledger.notes, ledger.pending, ledger.out, ledger.law, ledger.keep_until = '', '', 0, '', 0
  ledger.durable = false
  terms.read(ledger, packed_terms)
  for i = 1, ledger.count do
    ledger.limits[i].used, ledger.limits[i].held = 0, ''
  end
end

function state.load(ledger, packed, time)
  local skipped = ledger.skipped
  local version, last, packed_terms, used, held, at
  version, last, ledger.skew, ledger.version, ledger.born, ledger.number, ledger.turn, ledger.turn_cost,
    ledger.freed_to, ledger.throttled_until, ledger.keep_until, ledger.orders, ledger.paused, skipped[2], skipped[3],
    ledger.out, packed_terms, ledger.law, ledger.pending, ledger.notes, used, held, at = unpack(STATE, packed)
  if version ~= VERSION then error('a ledger is stored in version ' .. version .. ', which is not known here', 0) end
  if packed_terms ~= ledger.terms then terms.read(ledger, packed_terms) end
  local limits = ledger.limits
  limits[1].used, limits[1].held = used, held
  for i = 2, ledger.count do
    limits[i].used, limits[i].held, at = unpack(FURTHER_LIMIT, packed, at)
  end

  local now = time + ledger.skew
  if now < last then now, ledger.skew = last, last - time end
  ledger.now, ledger.durable = now, false
end

-- `call` remembers what Redis has been told so far.
function state.save(ledger, key, call)
  local limits, skipped = ledger.limits, ledger.skipped
  local packed_terms, law, pending, notes, held = ledger.terms, ledger.law, ledger.pending, ledger.notes, limits[1].held
  local packed = pack(STATE, VERSION, ledger.now, ledger.skew, ledger.version, ledger.born, ledger.number, ledger.turn,
    ledger.turn_cost, ledger.freed_to, ledger.throttled_until, ledger.keep_until, ledger.orders, ledger.paused,
    skipped[2], skipped[3], ledger.out, #packed_terms, packed_terms, #law, law, #pending, pending, #notes, notes,
    limits[1].used, #held, held)
  for i = 2, ledger.count do
    packed = packed .. pack(FURTHER_LIMIT, limits[i].used, #limits[i].held, limits[i].held)
  end

  local reach = (ledger.durable or ledger.longest > FLEETING) and redis.REPL_ALL or redis.REPL_REPLICA
  if reach ~= call.reach then
    call.reach = reach
    redis.set_repl(reach)
  end
  -- Redis is slow to turn a number into text, so each lifetime is written once a call.
  local left = ledger.keep_until - ledger.now
  local seconds = left > 0 and ceil(left / 1000) + LINGER or LINGER
  local lifetime = call.lifetimes[seconds]
  if not lifetime then
    lifetime = string.format('%d', seconds)
    call.lifetimes[seconds] = lifetime
  end
  redis.call('SET', key, packed, 'EX', lifetime)
end

return state
