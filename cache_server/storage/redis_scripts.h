#pragma once

// The changes to a Redis index that take more than one command. A script runs alone, and so is
// atomic. Those that free space, or take little, still run when Redis is full.
// docs/cache-formats.md lists the keys.
namespace stoker::cache_server::redis_scripts {

inline constexpr const char* kWritesHeader = "#!lua\n";
inline constexpr const char* kEvenIfFullHeader = "#!lua flags=allow-oom\n";

inline constexpr const char* kDefinitions = R"lua(
local function tally(name, count, bytes)
  local group = name:match('^(.*)/')
  redis.call('HINCRBY', 'stoker:counters', group .. '/count', count)
  redis.call('HINCRBY', 'stoker:counters', group .. '/bytes', bytes)
end
local function remove(name)
  local space = redis.call('HGET', 'stoker:item:' .. name, 'space')
  if space then tally(name, -1, '-' .. space) end
  redis.call('UNLINK', 'stoker:item:' .. name)
  redis.call('ZREM', 'stoker:used', name)
end
)lua";

inline constexpr const char* kCheckFormat = R"lua(
local found = redis.call('SET', 'stoker:format', ARGV[1], 'NX', 'GET')
if found and found ~= ARGV[1] then
  return redis.error_reply('FORMAT it has schema version ' .. found ..
    ', but this Stoker reads version ' .. ARGV[1] .. '; upgrade Stoker or choose another database')
end
)lua";

// For each change: name, expected version, version, size, compile_ms, is_object, space, moment,
// data.
inline constexpr const char* kApply = R"lua(
for i = 1, #ARGV, 9 do
  if (redis.call('HGET', 'stoker:item:' .. ARGV[i], 'version') or '') ~= ARGV[i + 1] then
    return 0
  end
end
for i = 1, #ARGV, 9 do
  local name, _, version, size, compile_ms, is_object, space, moment, data = unpack(ARGV, i, i + 8)
  if version == '' then
    redis.call('ZADD', 'stoker:used', 'XX', 'GT', moment, name)
  else
    remove(name)
    redis.call('HSET', 'stoker:item:' .. name, 'version', version, 'size', size,
      'compile_ms', compile_ms, 'is_object', is_object, 'space', space, 'data', data)
    redis.call('ZADD', 'stoker:used', moment, name)
    tally(name, 1, space)
  end
end
return 1
)lua";

// Pairs of a name and a moment, for both.
inline constexpr const char* kTouch = R"lua(
for i = 1, #ARGV, 2 do redis.call('ZADD', 'stoker:used', 'XX', 'GT', ARGV[i + 1], ARGV[i]) end
)lua";

inline constexpr const char* kRemoveUnused = R"lua(
local removed = {}
for i = 1, #ARGV, 2 do
  local used = redis.call('ZSCORE', 'stoker:used', ARGV[i])
  if used and tonumber(used) <= tonumber(ARGV[i + 1]) then
    remove(ARGV[i])
    removed[#removed + 1] = ARGV[i]
  end
end
return removed
)lua";

// The holder, the count and the milliseconds, then the names.
inline constexpr const char* kLease = R"lua(
local granted = {}
for i = 4, #ARGV do
  local key = 'stoker:lease:' .. ARGV[i]
  local holder = redis.call('GET', key)
  if not holder or holder == ARGV[1] then
    if #granted < tonumber(ARGV[2]) then
      redis.call('SET', key, ARGV[1], 'PX', ARGV[3])
      granted[#granted + 1] = ARGV[i]
    elseif holder then
      redis.call('DEL', key)
    end
  end
end
return granted
)lua";

// The table, the name, the value, and perhaps the expected value.
inline constexpr const char* kSetRecord = R"lua(
local key = 'stoker:records:' .. ARGV[1]
if ARGV[4] and (redis.call('HGET', key, ARGV[2]) or '') ~= ARGV[4] then return 0 end
if ARGV[3] == '' then
  redis.call('HDEL', key, ARGV[2])
else
  redis.call('HSET', key, ARGV[2], ARGV[3])
end
return 1
)lua";

// The table, then for each change: the name, the expected value, the value.
inline constexpr const char* kExchangeRecords = R"lua(
local key, refused = 'stoker:records:' .. ARGV[1], {}
for i = 2, #ARGV, 3 do
  if (redis.call('HGET', key, ARGV[i]) or '') ~= ARGV[i + 1] then
    refused[#refused + 1] = ARGV[i]
  elseif ARGV[i + 2] == '' then
    redis.call('HDEL', key, ARGV[i])
  else
    redis.call('HSET', key, ARGV[i], ARGV[i + 2])
  end
end
return refused
)lua";

// Pairs of a name and an amount.
inline constexpr const char* kAddToCounters = R"lua(
for i = 1, #ARGV, 2 do redis.call('HINCRBY', 'stoker:counters', ARGV[i], ARGV[i + 1]) end
)lua";

// Takes a random value, which only an emptied database keeps.
inline constexpr const char* kEpoch = R"lua(
return redis.call('SET', 'stoker:epoch', ARGV[1], 'NX', 'GET') or ARGV[1]
)lua";

}  // namespace stoker::cache_server::redis_scripts
