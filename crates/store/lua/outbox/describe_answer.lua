-- A result's answer in a few words, such as 'HTTP 400, 130429'. A code that only repeats the status is left out.
return function(result)
  local answer = result.status > 0 and 'HTTP ' .. result.status or 'no answer'
  local has_code = result.code ~= '' and result.code ~= 'http_' .. result.status
  return has_code and answer .. ', ' .. result.code or answer
end
