"""A Hugging Face causal model's next-token logits, with and without its KV cache."""

from typing import Any

from bitsweep import Case, Unsupported, Workload


def hf_cache(
    case: Case,
    model: str = "distilbert/distilgpt2",
    text: str = "The quick brown fox jumps over the lazy dog.",
    cache: bool = True,
) -> Workload:
    try:
        from transformers import AutoModelForCausalLM, AutoTokenizer
    except ImportError:
        raise Unsupported('this task needs the models extra: pip install ".[models]"') from None

    network = case.place(
        case.once(lambda: AutoModelForCausalLM.from_pretrained(model))
    )  # Loaded in eval mode.
    once = case.once(lambda: AutoTokenizer.from_pretrained(model))([text], return_tensors="pt").input_ids
    tokens = once.repeat(1, case.max_size)[:, : case.max_size]  # A short text is repeated.

    def next_token(ids: Any) -> Any:
        past = None
        if cache and ids.shape[1] > 1:
            past, ids = network(ids[:, :-1], use_cache=True, logits_to_keep=1).past_key_values, ids[:, -1:]
        return {"logits": network(ids, past_key_values=past, use_cache=cache, logits_to_keep=1).logits[0, -1]}

    return Workload(next_token, tokens, in_dims=1, compare="settings", label="prompt length")
