solutions:
- name: Cijk_MT32x16x8
  index: 7
  hardwarePredicate: {type: AMDGPU, value: {type: TargetProcessor, value: gfx900}}
  problemPredicate: {type: TypesEqual, value: [Float, Float, Float, Float]}
  problemType: {operationIdentifier: Contraction_l_Ailk_Bljk_Cijk_Dijk}
  sizeMapping:
    macroTile: [32, 16, 1]
    threadTile: [4, 2]
    workGroup: [8, 8, 1]
    depthU: 8
    globalSplitU: 1
    workGroupMapping: 4
library: {type: Single, index: 7}
