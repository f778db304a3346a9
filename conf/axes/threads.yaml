# @package _global_
threads: [1, 2, 4, 8]
