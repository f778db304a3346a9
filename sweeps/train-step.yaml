question: Do gradients depend on the batch size, the thread count or gradient accumulation?
task: train_step
size: 1..64
threads: [1, 2]
variant:
  micro_batch: [0, 8]  # 0 is the whole batch at once
