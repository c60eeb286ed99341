rocprofiler-sdk:
  counters-schema-version: 1
  counters:
  - name: CYCLES
    description: Clock ticks
    definitions: [{architectures: [gfx942, gfx90a], block: GRBM, event: 0}]
  - name: BUSY
    description: Ticks with work
    definitions: [{architectures: [gfx942, gfx90a], block: GRBM, event: 2}]
  - name: COMMANDS
    description: Ticks with commands
    definitions: [{architectures: [gfx942], block: GRBM, event: 3}]
  - name: WAVES
    description: Waves started
    definitions: [{architectures: [gfx942, gfx1201], block: SQ, event: 4}]
  - name: LEVEL
    description: Waves in flight
    definitions: [{architectures: [gfx942], block: SQ, event: 5}]
  - name: HITS
    description: Cache hits
    definitions: [{architectures: [gfx942], block: TCC, event: 17}]
  - name: UTILISATION
    description: Share of ticks with work
    definitions: [{architectures: [gfx942], expression: "100*reduce(BUSY,max)/reduce(CYCLES,max)"}]
  - name: UTILISATION_PER_CU
    description: Derived from a derived counter and constants
    definitions: [{architectures: [gfx942], expression: "UTILISATION / (simd_count / simd_per_cu) // a comment"}]
  - name: OCCUPANCY
    description: Waves in flight over time
    definitions: [{architectures: [gfx942], expression: "accumulate(LEVEL, HIGH_RES)"}]
  - name: HITS_PER_XCC
    description: Cache hits of all channels
    definitions: [{architectures: [gfx942], expression: "2.5e1 * reduce(HITS, sum, [DIMENSION_INSTANCE])"}]
  - name: HITS_IN_XCC0
    description: Cache hits of the first XCC
    definitions: [{architectures: [gfx942], expression: "select(HITS, [DIMENSION_XCC=[0]])"}]
