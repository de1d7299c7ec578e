-- Takes the proxies' steps on the records of their requests. proto/ritmo/v1/replays.proto says what each means.
--
-- keys  one record for each step
-- args  five for each step: its verb, its holder, its content, its age in milliseconds, and its answer
-- Returns a finding and an answer for each step.

local constants = require('constants')
local record = require('replays.record')

local verb, finding, bounds = constants.replay_verb, constants.replay_finding, constants.replays

local function add_send(step, sends, now)
  local send = { id = step.holder, holder = step.holder, began = now, content = step.content }
  sends[#sends + 1] = send
  return send
end

local function hold(step, sends, send, now)
  send.holder, send.lease, send.expires = step.holder, now + bounds.LEASE, now + step.life
  record.write(step.key, sends, now)
end

local function answer_of(step, send)
  return redis.call('GET', record.answer_key(step.key, send))
end

-- Counts what a token's keys take in a day. Gives the sum so far.
local function spend_room(step, bytes)
  local key = string.match(step.key, '^.*}') .. ':room'
  if bytes == 0 then return tonumber(redis.call('GET', key)) or 0 end
  local spent = redis.call('INCRBY', key, bytes)
  if spent == bytes then redis.call('PEXPIRE', key, step.life) end
  return spent
end

-- The earlier send that a request may repeat: one with an answer to take, or else one in doubt, or else one under way.
local function earlier_send(step, sends, now)
  local best, best_rank = nil, 0
  for _, send in ipairs(sends) do
    local rank = send.lease > now and 1 or send.for_one and 3 or 2
    if rank > best_rank and (step.content or send.began <= now - step.age) then best, best_rank = send, rank end
  end
  return best
end

local function look(step, sends, now)
  local own = record.held_by(sends, step.holder)
  if own and own.for_one then return finding.TAKEN, answer_of(step, own) end
  if own then return finding.NEW end

  local earlier = earlier_send(step, sends, now)
  if earlier then
    -- A send that is under way may yet be refused, which frees its key.
    if earlier.lease > now then return finding.UNDER_WAY end
    if earlier.content ~= step.content then return finding.KEY_REUSED end
    if not earlier.for_one then return finding.RETRY, answer_of(step, earlier) end
    hold(step, sends, earlier, now)
    return finding.TAKEN, answer_of(step, earlier)
  end
  if step.content and spend_room(step, 0) >= bounds.ROOM_BYTES then return finding.NO_ROOM end
  if step.verb == verb.CLAIM and #sends < bounds.SENDS then hold(step, sends, add_send(step, sends, now), now) end
  return finding.NEW
end

local function keep(step, sends, now)
  local send = record.held_by(sends, step.holder)
  -- Redis may have lost the claim.
  if not send and #sends >= (step.content and 1 or bounds.SENDS) then return end
  send = send or add_send(step, sends, now)
  send.lease, send.expires, send.for_one = 0, now + step.life, step.verb == verb.KEEP_FOR_ONE
  record.write(step.key, sends, now)
  if step.answer ~= '' then redis.call('SET', record.answer_key(step.key, send), step.answer, 'PX', step.life) end
  if step.content then spend_room(step, bounds.RECORD_BYTES + #step.answer) end
end

local function take_step(step, now)
  local sends = record.read(step.key, now)
  if step.verb == verb.LOOK or step.verb == verb.CLAIM then return look(step, sends, now) end
  if step.verb == verb.KEEP_FOR_ONE or step.verb == verb.KEEP_FOR_ALL then return keep(step, sends, now) end

  local send, index = record.held_by(sends, step.holder)
  if not send or send.lease == 0 then return end
  if step.verb == verb.RENEW then return hold(step, sends, send, now) end
  if step.verb == verb.RELEASE and send.for_one then
    send.lease, send.holder = 0, nil
  else
    table.remove(sends, index)
    if send.for_one then redis.call('DEL', record.answer_key(step.key, send)) end
  end
  record.write(step.key, sends, now)
end

return function(keys, args, now)
  local results = {}
  for n, key in ipairs(keys) do
    local word, holder, content, age, answer = unpack(args, 5 * n - 4, 5 * n)
    local step = { key = key, verb = tonumber(word), holder = holder, age = tonumber(age), answer = answer }
    step.content = content ~= '' and content or nil
    step.life = step.content and bounds.KEY_LIFE or bounds.LIFE
    -- Only what a caller has asked for with a key is worth an fsync.
    redis.set_repl(step.content and step.verb ~= verb.RENEW and redis.REPL_ALL or redis.REPL_REPLICA)
    local found, kept = take_step(step, now)
    results[n] = { found or finding.NEW, kept or '' }
  end
  return results
end
