-- Builds trees of small tables, counts their leaves, and leaves them to the collector.
local function grow(depth)
  if depth == 0 then return {} end
  return { grow(depth - 1), grow(depth - 1) }
end

local function leaves(tree)
  return tree[1] and leaves(tree[1]) + leaves(tree[2]) or 1
end

local kept, count = {}, 0
for round = 1, 6000 do
  kept[round % 50] = grow(8)
  count = count + leaves(kept[round % 50])
end
print(count)
