"""A Hugging Face causal model's log-probabilities of its own greedy tokens, as a sampler or a trainer computes them."""

from pathlib import Path
from typing import Any

from bitsweep import Case, Unsupported, Workload


def hf_logprobs(
    case: Case,
    prompts: str,
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    new_tokens: int = 16,
    role: str = "sampler",
) -> Workload:
    if case.framework != "torch":
        raise Unsupported("this task needs torch")
    if not isinstance(new_tokens, int) or new_tokens < 1:
        raise ValueError(f"new_tokens must be a whole number of 1 or more, not {new_tokens!r}")
    try:
        from transformers import AutoModelForCausalLM, AutoTokenizer
    except ImportError:
        raise Unsupported('this task needs the models extra: pip install ".[models]"') from None

    torch, dtype = case.xp, "auto" if case.dtype == "keep" else case.dtype
    # It is loaded in eval mode and in the series' dtype, as a user would load it, and only moved after that.
    network = case.once(lambda: AutoModelForCausalLM.from_pretrained(model, dtype=dtype).to(case.device))
    tokenizer = case.once(lambda: AutoTokenizer.from_pretrained(model, padding_side="left"))
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    lines = [line for line in Path(prompts).read_text("utf-8-sig").split("\n") if line.strip()]
    texts = (lines * case.max_size)[: case.max_size]  # Too few prompts are repeated.
    batch = tokenizer(texts, padding=True, return_token_type_ids=False, return_tensors="pt").to(case.device)
    options = {
        "min_new_tokens": new_tokens,
        "max_new_tokens": new_tokens,
        "pad_token_id": tokenizer.pad_token_id,
    }
    sampled = case.once(lambda: network.generate(**batch, **options, do_sample=False, num_beams=1))

    def sampler(ids: Any, mask: Any, positions: Any) -> Any:
        """Take the prompt in one call, and then one token a call, with the KV cache."""
        logits, cache, start = [], None, 0
        for end in range(ids.shape[1] - new_tokens, ids.shape[1]):
            inputs = {"attention_mask": mask[:, :end], "position_ids": positions[:, start:end]}
            output = network(
                ids[:, start:end], **inputs, past_key_values=cache, use_cache=True, logits_to_keep=1
            )
            logits.append(output.logits[:, -1])
            cache, start = output.past_key_values, end
        return torch.stack(logits, 1)

    def trainer(ids: Any, mask: Any, positions: Any) -> Any:
        """Take the prompt and its continuation in one call."""
        output = network(ids, attention_mask=mask, position_ids=positions, use_cache=False)
        return output.logits[:, -new_tokens - 1 : -1]

    if role not in ("sampler", "trainer"):
        raise ValueError(f"role is sampler or trainer, not {role!r}")
    logits_of = sampler if role == "sampler" else trainer

    def score(ids: Any, prompt_mask: Any) -> Any:
        mask = torch.nn.functional.pad(prompt_mask, (0, new_tokens), value=1)
        longest = int(mask.sum(1).max())  # A batch is padded to its own longest text.
        ids, mask = ids[:, -longest:], mask[:, -longest:]
        logits = logits_of(ids, mask, (mask.cumsum(1) - 1).clamp(min=0))
        wide = torch.promote_types(logits.dtype, torch.float32)
        return {"tokens": ids[:, -new_tokens:], "logprobs": logits.log_softmax(-1, dtype=wide)}

    return Workload(score, sampled, batch.attention_mask, compare="settings")
