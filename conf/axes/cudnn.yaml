# @package _global_
device: cuda
tf32: [false, true]
cudnn:
  benchmark: [false, true]
  deterministic: [false, true]
