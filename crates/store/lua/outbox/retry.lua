-- Queues ended jobs again, at a person's request.
--
-- ARGV  account, a selection with who asks and the request's id before its job ids
-- Returns the id to go on after, and how many jobs changed.

local jobs, after = select_jobs(8)
local count = 0
for _, job in ipairs(jobs) do
  if job.retry_id ~= ARGV[7] then
    job.retried_by, job.retry_id, job.cancelled, job.refusals = ARGV[6], ARGV[7], nil, nil
    queue(job, job.not_before or now)
    save_job(job)
    count = count + 1
  end
end
commit()
return { after, count }
