-- Queues again the attempts of a worker's earlier sessions that never reached it, and refuses any
-- claim for those sessions that is still on its way.
--
-- ARGV  account, worker, session, then the attempts that it holds
-- Returns 1 if there may be more to do.

local worker, session, room = ARGV[2], tonumber(ARGV[3]), 60
-- A newer session has given a newer list: what this one lacks may have been sent since.
if session < tonumber(call('GET', fence_key(worker)) or 0) then return 0 end
call('SET', fence_key(worker), ARGV[3], 'EX', '3600')

local holds = {}
for i = 4, #ARGV do holds[ARGV[i]] = true end
local out = call('HGETALL', out_key(worker))
for at = 1, #out, 2 do
  local job = room > 0 and not holds[out[at]] and load_job(out[at + 1])
  for _, attempt in ipairs(job and job.attempts or {}) do
    if attempt.id == out[at] and attempt.session < session then
      end_attempt(job, { attempt = attempt.id, outcome = RETURNED, status = 0, code = 'never_handed_over' })
      if attempt.trial then
        for _, halt in pairs(outbox.halts) do halt.at = now end
      end
      room = room - 1
    end
  end
end
if room < 60 then commit() end
return room == 0 and 1 or 0
