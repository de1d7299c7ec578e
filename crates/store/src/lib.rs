//! Ritmo's Redis connections, keys and Lua scripts.
