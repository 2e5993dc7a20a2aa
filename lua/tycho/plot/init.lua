-- `ty.plot`: curves as text for a terminal, and as SVG.

return { text = require "tycho.plot.text", svg = require "tycho.plot.svg" }
