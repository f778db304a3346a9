question: Does a text's embedding depend on how far it is padded?
task: hf_padding
size: 11..128  # the text has 11 tokens
params:
  model: sentence-transformers/all-MiniLM-L6-v2
  text: The quick brown fox jumps over the lazy dog
