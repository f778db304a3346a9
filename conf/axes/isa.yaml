# @package _global_
# Older vector instructions, to see on one x86 machine what another would give.
env:
  ATEN_CPU_CAPABILITY: [null, default]
  MKL_CBWR: [null, COMPATIBLE]
  ONEDNN_MAX_CPU_ISA: [null, SSE41]
