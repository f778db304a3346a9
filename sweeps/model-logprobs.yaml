question: Does a trainer's single pass give the log-probabilities that the sampler had?
task: hf_logprobs  # with no size, batches grow to the number of prompts, and to 8 at most
params:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  prompts: prompts.txt
  new_tokens: 16
variant:
  role: [sampler, trainer]
