question: Does a prompt's continuation depend on the batch that it is in?
task: hf_generate  # with no size, batches grow to the number of prompts, and to 8 at most
params:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  prompts: prompts.txt
  new_tokens: 16
