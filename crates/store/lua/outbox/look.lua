-- Does the upkeep that is due, and says what can be dispatched.
--
-- ARGV  account, retention
-- Returns the view.

if upkeep(tonumber(ARGV[2])) then commit() end
return view()
