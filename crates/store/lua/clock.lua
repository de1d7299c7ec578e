-- The time of one call, in milliseconds. Redis's clock advances inside a script, so it is read once.

-- The last argument of every call is empty, unless a test gives the time there.
return function(args)
  local given = tonumber(table.remove(args))
  if given then return given end
  local time = redis.call('TIME')
  return time[1] * 1000 + time[2] / 1000
end
