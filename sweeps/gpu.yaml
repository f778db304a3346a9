question: Which of a GPU's switches change bits, in which types, on torch and CuPy?
task: [linear, conv2d, attention]
size: 1..64
framework: [torch, cupy]
device: cuda
dtype: [float32, float16, bfloat16]
tf32: [false, true]
blas: [cublas, cublaslt]
reduced_precision_reduction: [true, false, no_split_k]
fp16_accumulation: [false, true]
sdpa: [math, flash, efficient, cudnn]
cudnn:
  enabled: [true, false]
  benchmark: [false, true]
  deterministic: [false, true]
# Each switch is swept where it can matter, and held at its first value elsewhere.
exclude:
  - {dtype: [float16, bfloat16], tf32: true}
  - {framework: cupy, dtype: bfloat16}
  - {task: [conv2d, attention], blas: cublaslt}
  - {task: [linear, conv2d], sdpa: [flash, efficient, cudnn]}
  - {dtype: float32, sdpa: [flash, cudnn]}  # they take only the half types
  - {task: [linear, attention], cudnn.enabled: false}
  - {task: [linear, attention], cudnn.benchmark: true}
  - {task: [linear, attention], cudnn.deterministic: true}
  - {cudnn.enabled: false, cudnn.benchmark: true}
  - {cudnn.enabled: false, cudnn.deterministic: true}
  - {task: [conv2d, attention], reduced_precision_reduction: [false, no_split_k]}
  - {dtype: float32, reduced_precision_reduction: [false, no_split_k]}
  - {blas: cublas, reduced_precision_reduction: no_split_k}  # only cuBLASLt can be kept from splitting
  - {task: [conv2d, attention], fp16_accumulation: true}
  - {dtype: [float32, bfloat16], fp16_accumulation: true}
  - {reduced_precision_reduction: [false, no_split_k], fp16_accumulation: true}
