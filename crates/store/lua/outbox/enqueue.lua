-- Queues messages: all of them, or none if a key has other content or the backlog is full.
--
-- ARGV  account, batch, dry run (0 or 1), room wanted in the backlog, its limit; then for each message:
--       key, digest of its content, recipient, priority, not_before, expires_at, traceparent, body
-- Returns whether the backlog is full, and for each message its job id and 0 (new), 1 (already
-- there) or 2 (its key has other content).

local NEW, THERE, CONFLICT = 0, 1, 2
local FIRST, FIELDS = 6, 8
local batch = ARGV[2] ~= '' and ARGV[2] or nil

local keys = {}
for at = FIRST, #ARGV, FIELDS do keys[#keys + 1] = ARGV[at] end
local results, refused, any_new = {}, false, false
for i, known in ipairs(call('HMGET', prefix .. 'keys', unpack(keys))) do
  local id, digest = string.match(known or '', '^(%d+) (.*)$')
  local result = not known and NEW or digest == ARGV[FIRST + FIELDS * (i - 1) + 1] and THERE or CONFLICT
  results[i], refused, any_new = { id or '', result }, refused or result == CONFLICT, any_new or result == NEW
end
local full = any_new and call('ZCARD', state_key(QUEUED)) + ARGV[4] > tonumber(ARGV[5])
if full or refused or ARGV[3] == '1' then return { full and 1 or 0, results } end

local bodies = {}
for i, result in ipairs(results) do
  if result[2] == NEW then
    local at = FIRST + FIELDS * (i - 1)
    local key, digest, to, rank, not_before, expires, trace, body = unpack(ARGV, at, at + FIELDS - 1)
    outbox.last_id = outbox.last_id + 1
    local job = {
      id = text(outbox.last_id), key = key, to = to, rank = tonumber(rank), batch = batch, created = now,
      not_before = tonumber(not_before), expires = tonumber(expires), trace = trace ~= '' and trace or nil,
    }
    result[1] = job.id
    gather('HSET', prefix .. 'keys', key, job.id .. ' ' .. digest)
    bodies[#bodies + 1], bodies[#bodies + 2] = prefix .. 'body:' .. job.id, body
    redis.call('ZADD', prefix .. 'to:' .. to, job.id, job.id)
    queue(job, job.not_before or now)
    save_job(job)
  end
end
commit(bodies)
return { 0, results }
