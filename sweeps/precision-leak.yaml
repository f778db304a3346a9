question: >-
  A product of float32 matrices comes out float16, with NaNs, and turning TF32 off does not help. Why?
task: matmul
size: 64
device: [cpu, cuda]
tf32: [false, true]
autocast: ["off", float16, bfloat16]
params:
  scale: 32768  # some entries are then past 65504, the largest float16
variant:
  cast_back: [false, true]
