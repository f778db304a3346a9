# @package _global_
dtype: [float32, float64, float16, bfloat16]
