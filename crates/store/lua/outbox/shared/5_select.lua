-- Picks jobs, oldest first. From ARGV[2] on: the states as digits, a batch, a recipient (each may be
-- empty), the id to start after, and then either nothing or the ids to take instead.

local MOST_SELECTED = 50

-- Returns the jobs, and the id to go on after, or '' at the end.
local function select_jobs(ids_from)
  local states, batch, to, after = ARGV[2], ARGV[3] ~= '' and ARGV[3] or nil, ARGV[4], '(' .. ARGV[5]
  local ids = { unpack(ARGV, ids_from) }
  local function add(key)
    for _, id in ipairs(call('ZRANGE', key, after, '+inf', 'BYSCORE', 'LIMIT', '0', text(MOST_SELECTED + 1))) do
      ids[#ids + 1] = id
    end
  end
  if #ids == 0 and to ~= '' then
    add(prefix .. 'to:' .. to)
  elseif #ids == 0 then
    for state in string.gmatch(states, '%d') do add(state_key(tonumber(state), batch)) end
    table.sort(ids, function(a, b) return tonumber(a) < tonumber(b) end)
  end
  local jobs = {}
  fetch_jobs({ unpack(ids, 1, math.min(#ids, MOST_SELECTED)) })
  for i = 1, math.min(#ids, MOST_SELECTED) do
    local job = load_job(ids[i])
    if job and string.find(states, DIGIT[job.state], 1, true) and (not batch or job.batch == batch) then
      jobs[#jobs + 1] = job
    end
  end
  return jobs, #ids > MOST_SELECTED and ids[MOST_SELECTED] or ''
end
