question: Does a text's embedding depend on the batch size?
task: hf_batch
size: 1..64
params:
  model: sentence-transformers/all-MiniLM-L6-v2
  text: The quick brown fox jumps over the lazy dog
