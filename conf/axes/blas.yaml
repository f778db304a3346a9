# @package _global_
blas: [default, openblas, blis, reference]
