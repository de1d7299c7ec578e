-- Returns the function that steps budgets: it takes their reports, then grants what it can.
--
-- KEYS  the budgets
-- ARGV  for each budget, one packed STEP, its reports, and its asks (best priority first);
--       then the caller's id
-- Returns one packed string for each budget: see `take_turns`, or `describe` for an order.

-- The plan's id, pairs, whether they are a cap, burst and strictness; whether answers are slow; the
-- newest permit number that the caller saw within the window; an order and its pairs; the counts of
-- reports and asks.
local STEP = '<i4Bc0BI4BBdBBc0HB'
local LOOK = 4 -- the order that changes nothing

-- Whether paused, the rest of the provider's pause, the spacing; then the limits.
local function describe()
  local reply = pack('<Bff', paused, max(0, throttled_until - now), gap)
  for i = 1, limits do
    reply = reply .. pack('<I4I4BI4I4', requests[i], window[i], source[i], min(used[i] + out, 2 ^ 31), own[i])
  end
  return reply
end

local function step_budget(key, state, step, caller)
  local its_plan, slow, seen, order, pairs, report_count, ask_count, at
  its_plan, plan, capped, burst, strict, slow, seen, order, pairs, report_count, ask_count, at = unpack(STEP, step)
  capped, strict, durable = capped == 1, strict == 1, false
  load(state)
  if its_plan ~= plan_id or review_at <= now then
    plan_id = its_plan
    taught().review()
  end
  -- A wipe, or a failover to a replica that was behind, has undone grants that the caller saw.
  if seen > 0 and (seen < born or seen > number) then
    number = max(number, floor(redis_time * 1000), seen)
    assume_spent()
  end
  free_slots()
  for _ = 1, report_count do at = take_report(step, at) end
  if review_at <= now then taught().review() end

  if order ~= 0 and order ~= LOOK then taught().obey(order, pairs) end
  local reply = order == 0 and take_turns(step, at, ask_count, caller, slow == 1) or describe()
  if loaded then loaded.close() end
  if order ~= LOOK then save(key) end
  return reply
end

return function(keys, args, time)
  -- As a Redis function this outlives its call, so it clears what the last one left, even if that failed.
  redis_time, reach, lifetimes = time, redis.REPL_ALL, {}
  if loaded then loaded.close() end
  local caller, replies = tonumber(args[#keys + 1]), {}
  for k, state in ipairs(redis.call('MGET', unpack_list(keys))) do
    replies[k] = step_budget(keys[k], state, args[k], caller)
  end
  return replies
end
