-- Reads a page of jobs. The request is a `Selection` of `src/outbox/jobs.rs`.

local attempts = require('outbox.attempts')
local jobs = require('outbox.jobs')
local script = require('outbox.script')
local selection = require('outbox.selection')

-- The messages of one page, which must not hold Redis up.
local MOST_BYTES = 1000000

return script.of(function(outbox, pick)
  local page, after = selection.page(outbox, pick)
  local rows, bytes = {}, 0
  for i, job in ipairs(page) do
    rows[i] = {
      id = job.id, batch = job.batch, body = jobs.bodies(outbox, { job.id })[1], state = job.state,
      created = (jobs.origin(job)), updated = job.updated, spent = job.spent, attempts = attempts.of(job),
      expires = job.expires, trace = job.trace, opted_out = job.notes and job.notes.opted_out or false,
      receipts = job.notes and job.notes.receipts or nil, resolved_by = job.notes and job.notes.resolved_by or nil,
    }
    bytes = bytes + job.size
    if bytes > MOST_BYTES then return { jobs = rows, after = tonumber(job.id) } end
  end
  return { jobs = rows, after = after }
end)
