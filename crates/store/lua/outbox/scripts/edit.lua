-- Retries, cancels or resolves a page of jobs, at a person's request.
-- The request is a `PageEdit` of `src/outbox/edit.rs`.

local state = require('constants').state
local jobs = require('outbox.jobs')
local marks = require('outbox.marks')
local queue = require('outbox.queue')
local script = require('outbox.script')
local selection = require('outbox.selection')

local edits = {}

function edits.retry(outbox, job, request, reply)
  local notes = jobs.notes(job)
  if notes.retry_id == request.request_id then return end
  notes.retried_by, notes.retry_id, notes.cancelled, notes.refusals = request.by, request.request_id, nil, nil
  notes.receipts, notes.resolved_by = nil, nil
  notes.opted_out, job.expires = nil, request.expires or job.state ~= state.EXPIRED and job.expires or 0
  queue.add(outbox, job, notes.not_before or outbox.now)
  reply.changed = reply.changed + 1
end

-- A job that is being sent is cancelled if it comes back unsent, as one that was only claimed now does.
function edits.cancel(outbox, job, _, reply)
  if job.state == state.SENDING then
    jobs.notes(job).cancelled, outbox.recall, reply.sending[#reply.sending + 1] = true, true, tonumber(job.id)
    jobs.save(outbox, job)
  elseif job.state ~= state.CANCELLED then
    queue.finish(outbox, job, state.CANCELLED)
    reply.changed = reply.changed + 1
  end
end

function edits.resolve(outbox, job, request, reply)
  jobs.notes(job).resolved_by = request.by
  queue.finish(outbox, job, request.sent and state.SENT or state.FAILED)
  reply.changed = reply.changed + 1
end

return script.of(function(outbox, request)
  local page, after = selection.page(outbox, request.pick)
  local reply = { after = after, changed = 0, sending = {} }
  for _, job in ipairs(page) do edits[request.edit.kind](outbox, job, request.edit, reply) end
  if #page > 0 then marks.advance(outbox, 'changes') end
  return reply
end)
