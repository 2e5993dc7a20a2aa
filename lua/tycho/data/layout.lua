-- Finds a table's delimiter and its header from its first rows.

local rows_of = require "tycho.data.rows"
local source = require "tycho.data.source"

local DELIMITERS = { ",", "\t", ";", "|" }
local SAMPLE_ROWS = 200
local TITLE_ROWS = 12 -- at most

---@class tycho.Layout
---@field delimiter string
---@field line integer of the header
---@field fitting integer how many of the sample's rows, from the header on, have its width
---@field sample tycho.Row[] the rows that are not blank

---@param rows fun(): tycho.Row?
---@return tycho.Row[]
local function take_sample(rows)
  local sample, after_blank = {}, false
  for row in rows do
    local blank = row.filled == 0 and not row.problem
    if not blank then
      row.after_blank = after_blank
      sample[#sample + 1] = row
    end
    after_blank = blank
    if #sample == SAMPLE_ROWS then
      break
    end
  end
  return sample
end

---A title fills only its first cell. Notes may fill more, if a blank row parts them from a wider table.
---@param sample tycho.Row[]
---@return integer the place in the sample of the first row that is neither
local function after_title(sample)
  local widest = 0
  for i = 1, math.min(#sample, TITLE_ROWS) do
    if i > 1 and sample[i].after_blank and sample[i].last > widest and widest > 1 and sample[i + 1] then
      local wider = true
      for j = i, #sample do
        wider = wider and (#sample[j] >= sample[i].last or sample[j].problem ~= nil)
      end
      if wider then
        return i
      end
    end
    widest = math.max(widest, sample[i].last)
  end
  for i = 1, math.min(#sample, TITLE_ROWS) do
    if sample[i].last > 1 then
      return i
    end
  end
  return 1
end

---@param sample tycho.Row[]
---@param first integer
---@return integer
local function count_fitting(sample, first)
  local width, count = sample[first].last, 0
  for i = first, #sample do
    count = count + (width > 1 and #sample[i] >= width and sample[i].last <= width and 1 or 0)
  end
  return count
end

---@param text string
---@param delimiter string
---@param settings tycho.ReadSettings
---@param first_line integer
---@return tycho.Layout
local function try(text, delimiter, settings, first_line)
  local sample = take_sample(rows_of(text, delimiter, settings.quotes ~= false, first_line))
  local first = settings.header and 1 or after_title(sample)
  -- Rows are skipped as a title only above a table that mostly holds together.
  if first > 1 and count_fitting(sample, first) <= math.max(1, (#sample - first + 1) // 2) then
    first = 1
  end
  return {
    delimiter = delimiter,
    line = sample[first] and sample[first].line or first_line,
    fitting = sample[first] and count_fitting(sample, first) or 0,
    sample = sample,
  }
end

---@param path string
---@param text string
---@param settings tycho.ReadSettings
---@param tabs boolean whether the file's name promises tabs
---@return tycho.Layout
return function(path, text, settings, tabs)
  local declared = text:match('^"?sep=([%p\t])"?\n') -- Excel's hint
  local given, first_line = settings.delimiter or declared, settings.header or declared and 2 or 1
  local best, rival
  for _, delimiter in ipairs(given and { given } or DELIMITERS) do
    local layout = try(text, delimiter, settings, first_line)
    if not best or layout.fitting > best.fitting or (tabs and delimiter == "\t" and layout.fitting == best.fitting) then
      best, rival = layout, nil
    elseif layout.fitting == best.fitting and best.fitting > 0 and not (tabs and best.delimiter == "\t") then
      rival = layout
    end
  end

  local sample = best.sample
  if rival then
    local problem = 'both "%s" and "%s" could part the cells; choose one, as in { delimiter = ";" }'
    source.refuse("Ambiguous", path, best.line, problem, best.delimiter, rival.delimiter)
  elseif
    best.fitting == 0
    and not settings.header
    and sample[3]
    and sample[2].after_blank
    and not sample[3].after_blank
  then
    local problem = "this could be a title or the header of one column; give the header's line, as in { header = %d }"
    source.refuse("Ambiguous", path, best.line, problem, sample[2].line)
  end
  return best
end
