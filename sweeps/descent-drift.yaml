question: >-
  4,000 chained gradient-descent kernels end at different weights under OpenCL, Slang on Vulkan and NumPy.
  Where do they part, and does NoContraction (fma=false) help?
task: descent
size: 1..4000
trials: 2
framework: [numpy, opencl, vulkan, cupy]
fma: [default, false]
params:
  rate: [1.5, 0.1]  # chaotic, stable
