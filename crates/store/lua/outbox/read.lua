-- Reads jobs.
--
-- ARGV  account, a selection
-- Returns the id to go on after, and for each job: id, batch, body, state, created, updated, attempts
-- spent, and its attempts.

local jobs, after = select_jobs(6)
local rows, bytes = {}, 0
for i, job in ipairs(jobs) do
  local attempts = {}
  for n, it in ipairs(job.attempts or {}) do
    attempts[n] = {
      it.started, it.ended or 0, it.worker, it.outcome or 0, it.status or 0, it.code or '', it.message_id or '',
      it.retried_by or '',
    }
  end
  local body = call('GET', prefix .. 'body:' .. job.id)
  rows[i] = { job.id, job.batch or '', body, job.state, job.created, job.updated, job.spent or 0, attempts }
  bytes = bytes + #body
  if bytes > 1000000 then return { job.id, rows } end
end
return { after, rows }
