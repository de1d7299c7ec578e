-- A budget is one packed string. It is unpacked into these locals and not into a table, because a
-- table for each budget would cost more than the decision itself. Times are in milliseconds.

local unpack_list = unpack
local pack, unpack, sub = struct.pack, struct.unpack, string.sub
local floor, ceil, min, max, NEVER = math.floor, math.ceil, math.min, math.max, math.huge

-- The guard, as a share of the window. 4.5% covers the jitter of a calm long-distance link.
local LEAST_GUARD, MOST_GUARD = 0.045, 0.1

local redis_time
local now -- the budget's own time, which is `redis_time + skew` and never goes back
local born, number -- the numbers of its first and its next permit; a permit takes `cost` numbers
local due, gap -- when spacing allows the next permit, and the spacing itself
local plan_id, review_at -- the limits are worked out again when the plan changes, and at `review_at`
local keep_until
local out, pending -- the cost of all unreported permits, and their records
local rivals -- waiters at other coordinators
local lessons -- what answers and operators have taught; see `lua/lessons`

-- The limits, shortest window first. `own` is the part of each that we let ourselves use.
local limits, requests, window, source, own, used, held = 0, {}, {}, {}, {}, {}, {}

-- Troubles. Lua hashes every byte of every string, so these are stored only while there are any.
local skew, guard
local throttled_until, paused -- the provider's pause, and an operator's (0 or 1)
local streak_from -- after a 429, the permit number from which a success ends the streak; else 0
local told_end, told_reset -- until `told_reset`, the provider has room only for numbers below `told_end`
local spread -- whether that room is spread over the time left (0 or 1)
local skipped = { 0, 0, 0 } -- by priority: permits that went to others while it waited

-- Not stored: this step's plan, whose `plan` is a list of pairs, and whether the step must reach the
-- append-only file.
local plan, capped, burst, strict, durable

local LIMIT = 'I4I4BI4dI4c0'
local STATE, FURTHER_LIMIT = '<ddddddddi4Hc0Hc0Hc0Bc0B' .. LIMIT, '<' .. LIMIT
local TROUBLES = '<ddddddffBB'

local function load(state)
  local last, troubles, at
  if state then
    last, born, number, due, gap, review_at, keep_until, out, plan_id, pending, rivals, lessons, troubles, limits,
      requests[1], window[1], source[1], own[1], used[1], held[1], at = unpack(STATE, state)
    for i = 2, limits do
      requests[i], window[i], source[i], own[i], used[i], held[i], at = unpack(FURTHER_LIMIT, state, at)
    end
  else
    -- Numbers start from the clock, so that a report from an earlier life matches no permit of this one.
    number = floor(redis_time * 1000)
    last, born, due, gap, review_at, keep_until, out, plan_id = 0, number, 0, 0, 0, 0, 0, 0
    pending, rivals, lessons, troubles, limits = '', '', '', '', 0
  end
  if troubles == '' then
    skew, guard, throttled_until, streak_from, told_end, told_reset = 0, LEAST_GUARD, 0, 0, 0, 0
    skipped[2], skipped[3], spread, paused = 0, 0, 0, 0
  else
    skew, guard, throttled_until, streak_from, told_end, told_reset, skipped[2], skipped[3], spread, paused =
      unpack(TROUBLES, troubles)
  end
  now = redis_time + skew
  if now < last then now, skew = last, last - redis_time end
end

local reach, lifetimes

local function save(key)
  local troubles = ''
  if guard > LEAST_GUARD or throttled_until > now or told_reset > now
    or skew + streak_from + skipped[2] + skipped[3] + paused > 0 then
    troubles = pack(TROUBLES, skew, guard, throttled_until, streak_from, told_end, told_reset, skipped[2], skipped[3],
      spread, paused)
  end
  local state = pack(STATE, now, born, number, due, gap, review_at, keep_until, out, plan_id, #pending, pending,
    #rivals, rivals, #lessons, lessons, #troubles, troubles, limits,
    requests[1], window[1], source[1], own[1], used[1], #held[1], held[1])
  for i = 2, limits do
    state = state .. pack(FURTHER_LIMIT, requests[i], window[i], source[i], own[i], used[i], #held[i], held[i])
  end

  -- The slots of a short window are free again before Redis has restarted, so they are not worth an fsync.
  local wanted = (durable or window[limits] > 2000) and redis.REPL_ALL or redis.REPL_REPLICA
  if wanted ~= reach then
    reach = wanted
    redis.set_repl(reach)
  end
  if keep_until == NEVER then
    redis.call('SET', key, state)
  else
    -- Redis is slow to turn a number into text, so each lifetime is written once a call.
    local seconds = keep_until > now and ceil((keep_until - now) / 1000) + 5 or 5
    lifetimes[seconds] = lifetimes[seconds] or string.format('%d', seconds)
    redis.call('SET', key, state, 'EX', lifetimes[seconds])
  end
end

local function keep(time)
  if time > keep_until then keep_until = time end
end
