question: Does a causal model give the same logits with and without its KV cache?
task: hf_cache
size: 1..24
params:
  model: distilbert/distilgpt2
  text: The quick brown fox jumps over the lazy dog.
variant:
  cache: [false, true]
