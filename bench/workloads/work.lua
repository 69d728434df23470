-- A deterministic mix of calls, tables, strings, coroutines, errors and compilation.
-- Usage: lua work.lua [ROUNDS [DIVISOR]]; a divisor shrinks each round, for slow tracers.
local rounds = tonumber(arg and arg[1]) or 1
local divisor = tonumber(arg and arg[2]) or 1

local function fib(n)
  if n < 2 then return n end
  return fib(n - 1) + fib(n - 2)
end

local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end

local function count(node)
  if node[1] then return 1 + count(node[1]) + count(node[2]) end
  return 1
end

local sum, seed = 0, 42
local function random()
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed
end

for _ = 1, rounds do
  for _ = 1, 200 // divisor do sum = sum + fib(20) end
  for _ = 1, 20 // divisor do sum = sum + count(tree(14)) end

  local numbers = {}
  for i = 1, 200000 // divisor do numbers[i] = random() end
  table.sort(numbers, function(a, b) return a < b end)
  sum = sum + numbers[1000]

  local words, seen = {}, {}
  for i = 1, 200000 // divisor do
    words[i] = string.format("w%d_%.2f", random() % 5000, i % 97 / 7)
  end
  local text = table.concat(words, " ")
  for word in text:gmatch("%S+") do seen[word] = (seen[word] or 0) + 1 end
  sum = sum + #text:gsub("%d+", function(digits) return digits:reverse() end)

  local yields = 300000 // divisor
  local next_value = coroutine.wrap(function()
    for i = 1, yields do coroutine.yield(i) end
  end)
  for _ = 1, yields do sum = sum + next_value() end

  for i = 1, 100000 // divisor do
    if not pcall(error, i) then sum = sum + 1 end
  end
  for i = 1, 20000 // divisor do sum = sum + load("local a=" .. i .. " return a*2+1")() end
end
print(sum)
