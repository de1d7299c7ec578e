-- Records accounts, and which budget each token belongs to. An account keeps its budget when its
-- token is replaced, unless another account shares that budget.
--
-- KEYS  accounts (name to record), aliases (a token's budget to the one it is counted in), users
--       (budget to how many accounts it has), version
-- ARGV  for each account: name, its token's budget, its named budget or '', mean bulk_gap
-- Returns { old budget, new budget } for each account that moved.

local accounts, aliases, users = KEYS[1], KEYS[2], KEYS[3]
local moved, changed = {}, false

local function provider(budget)
  return string.match(budget, '^[^:]*')
end

for at = 1, #ARGV, 4 do
  local name, token, named, gap = unpack(ARGV, at, at + 3)
  local old_record, alias = redis.call('HGET', accounts, name), redis.call('HGET', aliases, token)
  local was_named, old = string.match(old_record or '', '^(%d) %d+ (.*)$')
  local budget = token
  if named ~= '' then
    budget = named
  elseif was_named ~= '1' and alias then
    budget = alias
  elseif was_named == '0' and provider(old) == provider(token) and redis.call('HGET', users, old) == '1'
    and redis.call('HEXISTS', users, token) == 0 then
    budget = old
  end

  local record = (named ~= '' and '1 ' or '0 ') .. gap .. ' ' .. budget
  if record ~= old_record or budget ~= (alias or token) then
    changed = true
    redis.call('HSET', accounts, name, record)
    if budget == token then redis.call('HDEL', aliases, token) else redis.call('HSET', aliases, token, budget) end
  end
  if budget ~= old then
    redis.call('HINCRBY', users, budget, 1)
    if old and redis.call('HINCRBY', users, old, -1) <= 0 then redis.call('HDEL', users, old) end
    if old then moved[#moved + 1] = { old, budget } end
  end
end
if changed then
  redis.call('SET', KEYS[4], string.format('%d', clock * 1000))
  redis.call('PUBLISH', 'ritmo:v1:registry', '')
end
return moved
