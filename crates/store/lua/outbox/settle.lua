-- Takes workers' results.
--
-- ARGV  account; then for each result: job id (empty for a probe), attempt id, outcome, status,
--       code, message id, token fingerprint
-- Returns for each result 1 if it was news, or 0 for a repeat or a probe.

local fresh, ids = {}, {}
for at = 2, #ARGV, 7 do ids[#ids + 1] = ARGV[at] end
fetch_jobs(ids)
for at = 2, #ARGV, 7 do
  local id, attempt_id, outcome, status, code, message_id, token = unpack(ARGV, at, at + 6)
  local result = {
    attempt = attempt_id, outcome = tonumber(outcome), status = tonumber(status), code = code,
    message_id = message_id, token = token,
  }
  local job = id ~= '' and load_job(id)
  local attempt = job and end_attempt(job, result)
  if attempt then judge_account(attempt, result) end
  if id == '' then judge_probe(result) end
  fresh[#fresh + 1] = attempt and 1 or 0
end
commit()
return fresh
