-- Cancels jobs. One that is being sent is cancelled if it comes back unsent.
--
-- ARGV  account, a selection
-- Returns the id to go on after, and how many jobs changed.

local jobs, after = select_jobs(6)
local count = 0
for _, job in ipairs(jobs) do
  if job.state == SENDING then
    job.cancelled = true
  else
    finish(job, CANCELLED)
    count = count + 1
  end
  save_job(job)
end
commit()
return { after, count }
