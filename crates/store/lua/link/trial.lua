-- Returns those of some commands that scripts cannot use here. It runs none of them.
--   keys  the primary's record
--   args  the commands

-- Redis raises an error for a command that a host has taken out, and for the wrong number of arguments.
local function is_allowed(command, key)
  local arguments = { key, key, key, key, key }
  for count = #arguments, 0, -1 do
    local fits, allowed = pcall(redis.acl_check_cmd, command, unpack(arguments, 1, count))
    if fits then return allowed end
  end
  return false
end

return function(keys, args)
  local refused = {}
  -- This call has read the clock, so a server that denies it cannot be asked in this way.
  if not is_allowed('TIME', keys[1]) then return refused end
  for _, command in ipairs(args) do
    if not is_allowed(command, keys[1]) then refused[#refused + 1] = command end
  end
  return refused
end
