-- The ops on boxes. A pooled element is described by its terms: positions in the image, each with a weight.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x = input.random

local function round(value)
  return math.floor(value + 0.5)
end

-- Along one axis, the terms of each sample of a bin, with indices from 0. A sample outside has a weight of 0.
local function samples_along(attrs, from, to, bin, bins, length)
  local shifted = attrs.coordinate_transformation_mode ~= "output_half_pixel"
  local size = (shifted and to - from or math.max(to - from, 1)) / bins
  local count, terms = attrs.sampling_ratio or math.ceil(size), {}
  for i = 1, count do
    local at = from - (shifted and 0.5 or 0) + size * (bin - 1 + (i - 0.5) / count)
    local held, inside = math.min(math.max(at, 0), length - 1), (at >= -1 and at <= length) and 1 or 0
    local low, share = math.floor(held), attrs.mode == "max" and inside or inside / count
    terms[#terms + 1] = { low, share * (low + 1 - held) }
    terms[#terms + 1] = { math.min(low + 1, length - 1), share * (held - low) }
  end
  return terms
end

local function elements_along(_, from, to, bin, bins, length)
  local size, terms = math.max(round(to) - round(from) + 1, 1) / bins, {}
  for at = round(from) + math.floor((bin - 1) * size), round(from) + math.ceil(bin * size) - 1 do
    terms[#terms + 1] = at >= 0 and at < length and { at, 1 } or nil
  end
  return terms
end

local function terms_of(attrs, a, boxes, images)
  local bins = attrs.pooled_shape or { attrs.output_height or 1, attrs.output_width or 1 }
  return array.build({ boxes.shape[1], a.shape[2], bins[1], bins[2] }, function(o)
    local function corner(i)
      return array.at(boxes, { o[1], images and i or i + 1 }) * (attrs.spatial_scale or 1)
    end
    local image = images and images.data[o[1]] or round(array.at(boxes, { o[1], 1 }))
    local along, terms, best = images and samples_along or elements_along, {}, nil
    for _, row in ipairs(along(attrs, corner(2), corner(4), o[3], bins[1], a.shape[3])) do
      for _, column in ipairs(along(attrs, corner(1), corner(3), o[4], bins[2], a.shape[4])) do
        local term =
          { at = array.position(a, { image + 1, o[2], row[1] + 1, column[1] + 1 }), weight = row[2] * column[2] }
        term.value = term.weight * a.data[term.at]
        terms[#terms + 1], best = term, best and best.value >= term.value and best or term
      end
    end
    return (attrs.mode == "max" or not images) and { best } or terms
  end)
end

local function pool(attrs, ...)
  return array.map(function(terms)
    return array.sum_of(#terms, function(i)
      return terms[i].value
    end)
  end, terms_of(attrs, ...))
end

local function old_align(attrs, ...)
  return pool(setmetatable({ coordinate_transformation_mode = "output_half_pixel" }, { __index = attrs }), ...)
end

local function pool_grad(attrs, grad, a, ...)
  local sums = array.full(a.shape, 0)
  for i, terms in ipairs(terms_of(attrs, a, ...).data) do
    for _, term in ipairs(terms) do
      sums.data[term.at] = sums.data[term.at] + term.weight * grad.data[i]
    end
  end
  return sums
end

local function overlap(attrs, boxes, image, first, second)
  local shared, areas = 1, { 1, 1 }
  for axis = 1, 2 do
    local low, high = -math.huge, math.huge
    for i, box in ipairs { first, second } do
      local p, q = array.at(boxes, { image, box, axis }), array.at(boxes, { image, box, axis + 2 })
      if attrs.center_point_box then
        p, q = p - q / 2, p + q / 2
      end
      low, high, areas[i] = math.max(low, math.min(p, q)), math.min(high, math.max(p, q)), areas[i] * math.abs(q - p)
    end
    shared = shared * math.max(high - low, 0)
  end
  return shared / (areas[1] + areas[2] - shared)
end

local function suppression(attrs, boxes, scores, most, threshold, least)
  local data = {}
  array.each({ scores.shape[1], scores.shape[2] }, function(i)
    local removed = {}
    for _ = 1, most and most.data[1] or 0 do
      local best, top = nil, least and least.data[1] or -math.huge
      for box = 1, scores.shape[3] do
        if not removed[box] and array.at(scores, { i[1], i[2], box }) > top then
          best, top = box, array.at(scores, { i[1], i[2], box })
        end
      end
      for box = 1, best and scores.shape[3] or 0 do
        removed[box] = removed[box] or box == best or overlap(attrs, boxes, i[1], box, best) > threshold.data[1]
      end
      table.move(best and { i[1] - 1, i[2] - 1, best - 1 } or {}, 1, 3, #data + 1, data)
    end
  end)
  return array.new({ #data // 3, 3 }, data, "int64")
end

local function boxes(width, data)
  return input.values(data, { shape = { #data // width, width }, constant = true })
end

local function setting(value)
  return input.scalar(value, { dtype = math.type(value) == "integer" and "int64" or "float32", host = true })
end

local IMAGES = x { 2, 2, 3, 3 }
local BOXES, OWNERS =
  boxes(4, { 0.25, 0.5, 2.5, 2.75, -2.5, 1.25, 1.5, 1.5 }), input.values({ 1, 0 }, { dtype = "int64" })

local ALIGNED = {
  { IMAGES, BOXES, OWNERS, attrs = { output_height = 2, spatial_scale = 1.5 } },
  { IMAGES, BOXES, OWNERS, attrs = { output_width = 2, sampling_ratio = 2, mode = "max" } },
  { IMAGES, boxes(4, {}), input.indices({ 0 }, 1), attrs = {} },
}
local POOLED = {
  { IMAGES, boxes(5, { 1, 0, 0, 2, 2, 0, 1.75, 0, 6, 0.25 }), attrs = { pooled_shape = { 2, 2 } } },
  { IMAGES, boxes(5, {}), attrs = { pooled_shape = { 1, 1 } } },
}

local function with_gradients(cases)
  local backward = {}
  for i, case in ipairs(cases) do
    local bins = case.attrs.pooled_shape or { case.attrs.output_height or 1, case.attrs.output_width or 1 }
    backward[i] = { x { case[2].shape[1], 2, bins[1], bins[2] }, attrs = case.attrs, table.unpack(case) }
  end
  return backward
end

local function row(op, reference, cases, fields)
  fields = fields or {}
  fields.op, fields.reference, fields.cases = op, reference, cases
  fields.dtypes, fields.accumulates, fields.cpu_only = dtypes.FLOATS, true, true
  return fields
end

return {
  row("RoiAlign", pool, ALIGNED),
  row("RoiAlign", old_align, { ALIGNED[1], ALIGNED[3] }, { opset = 10 }),
  row("RoiAlignGrad", pool_grad, with_gradients(ALIGNED), { domain = "tycho", differentiable = false }),
  row("MaxRoiPool", pool, POOLED),
  row("MaxRoiPoolGrad", pool_grad, with_gradients(POOLED), { domain = "tycho", differentiable = false }),
  row("NonMaxSuppression", suppression, {
    { x { 2, 7, 4 }, x { 2, 2, 7 }, setting(3), setting(0.125) },
    {
      input.positive { 1, 9, 4 },
      x { 1, 1, 9 },
      setting(9),
      setting(0.25),
      setting(-1.5),
      attrs = { center_point_box = 1 },
    },
    { x { 1, 2, 4 }, x { 1, 1, 2 } },
  }, { differentiable = false, data_dependent = true }),
}
