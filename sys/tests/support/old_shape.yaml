CYCLES:
  description: Clock ticks
  architectures:
    gfx940/gfx942: {block: GRBM, event: 0}
CYCLES_max:
  description: Clock ticks of the slowest XCC
  architectures:
    gfx942: {expression: "reduce(CYCLES,max)"}
