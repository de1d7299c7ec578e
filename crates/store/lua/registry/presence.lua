-- Notes that a worker's stream has opened, is alive or has ended, and forgets workers that are gone.
--
-- keys  the presence's counters; workers, by when their streams lapse; their sessions; what each serves
-- args  'join', 'renew', 'end' or 'leave'; the worker; its session; what it serves, for 'join'; then in
--       milliseconds: how long a note lasts, how long a worker is kept after that, and the silence
--       of all workers that means an outage
-- Returns 0 if a renewal finds that stream unknown, as after a wipe.

-- Bounds the work of one call.
local MOST_FORGOTTEN = 50

local function text(number)
  return string.format('%d', number)
end

local function forget(keys, worker)
  redis.call('ZREM', keys[2], worker)
  redis.call('HDEL', keys[3], worker)
  redis.call('HDEL', keys[4], worker)
end

-- Renewals come every few seconds from every worker, and are not worth an fsync.
local function write_lightly(...)
  redis.set_repl(redis.REPL_REPLICA)
  redis.call(...)
  redis.set_repl(redis.REPL_ALL)
end

-- In an outage no worker can be heard, so after one each is given its full time to come back.
local function forget_the_gone(keys, now, kept, outage)
  local times = redis.call('HMGET', keys[1], 'heard_at', 'heard_since')
  local since = now - (tonumber(times[1]) or 0) > outage and now or tonumber(times[2]) or now
  write_lightly('HSET', keys[1], 'heard_at', text(now), 'heard_since', text(since))
  if now - since < kept then return end
  local gone = redis.call('ZRANGE', keys[2], '-inf', text(now - kept), 'BYSCORE', 'LIMIT', 0, MOST_FORGOTTEN)
  for _, worker in ipairs(gone) do forget(keys, worker) end
end

return function(keys, args, now)
  local verb, worker, session, serving = args[1], args[2], args[3], args[4]
  local lasts, kept, outage = tonumber(args[5]), tonumber(args[6]), tonumber(args[7])
  local newest = redis.call('HGET', keys[3], worker)
  -- The worker has moved on, and this stream's coordinator has not noticed yet.
  if newest and tonumber(newest) > tonumber(session) then return 1 end

  if verb == 'join' then
    redis.call('HINCRBY', keys[1], 'joins', 1)
    redis.call('ZADD', keys[2], text(now + lasts), worker)
    redis.call('HSET', keys[3], worker, session)
    redis.call('HSET', keys[4], worker, serving)
  elseif verb == 'leave' then
    forget(keys, worker)
  elseif newest ~= session then
    return 0
  else
    write_lightly('ZADD', keys[2], text(verb == 'renew' and now + lasts or now), worker)
  end
  forget_the_gone(keys, now, kept, outage)
  return 1
end
