question: >-
  A product of float32 matrices comes out float16, with NaNs, and turning TF32 off does not help. Why?
task: large_product
size: 256
device: [cpu, cuda]
tf32: [false, true]
autocast: ["off", float16, bfloat16]
variant:
  cast_back: [false, true]
