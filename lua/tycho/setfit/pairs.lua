-- Pairs of examples for contrastive training. A step's pairs follow from the seed and its number, so they are never
-- listed, and a run can resume anywhere.

local Pairs = {}
Pairs.__index = Pairs

---A number from 0 to `limit - 1`, by SplitMix64's mixing of a counter.
---@param seed integer
---@param counter integer
---@param limit integer
---@return integer
local function draw(seed, counter, limit)
  local z = seed * 0x632be59bd9b4e019 + (counter + 1) * 0x9e3779b97f4a7c15
  z = (z ~ z >> 30) * 0xbf58476d1ce4e5b9
  z = (z ~ z >> 27) * 0x94d049bb133111eb
  return ((z ~ z >> 31) >> 1) % limit
end

---@param classes integer[] of each example, from 1; there are at least two
---@param seed integer
---@return table
function Pairs.new(classes, seed)
  local members = {}
  for example, class in ipairs(classes) do
    members[class] = members[class] or {}
    table.insert(members[class], example)
  end
  -- `sorted` has the examples class by class, and `first[class]` of them come before a class's own.
  local self = setmetatable({ classes = classes, seed = seed, members = members, sorted = {}, first = {} }, Pairs)
  for class, examples in ipairs(members) do
    self.first[class] = #self.sorted
    table.move(examples, 1, #examples, #self.sorted + 1, self.sorted)
  end
  return self
end

---Even numbers give two examples of one class, if it has two, and odd ones examples of different classes.
---@param number integer from 0
---@return integer a, integer b, boolean alike
function Pairs:get(number)
  local place = draw(self.seed, 2 * number, #self.sorted)
  local a = self.sorted[place + 1]
  local first, size = self.first[self.classes[a]], #self.members[self.classes[a]]
  if number % 2 == 0 and size > 1 then
    return a, self.sorted[first + (place - first + 1 + draw(self.seed, 2 * number + 1, size - 1)) % size + 1], true
  end
  local other = draw(self.seed, 2 * number + 1, #self.sorted - size)
  return a, self.sorted[(other < first and other or other + size) + 1], false
end

return Pairs
