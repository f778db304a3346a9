question: >-
  Linear(128, 256) gives a row other bits at batch size 1, 2 and 3 than at 32.
  Which threshold is hit, in which function? Is it OpenMP?
task: linear
size: 1..32
device: [cpu, cuda]
threads: [1, 2]
explain: true
