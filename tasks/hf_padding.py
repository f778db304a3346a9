"""A Hugging Face encoder or causal model on one text, padded on the right to each length."""

from typing import Any

from bitsweep import Case, Unsupported, Workload


def hf_padding(
    case: Case,
    model: str = "sentence-transformers/all-MiniLM-L6-v2",
    text: str = "The quick brown fox jumps over the lazy dog",
    mask: bool = True,
) -> Workload:
    try:
        from transformers import AutoModel, AutoTokenizer
    except ImportError:
        raise Unsupported('this task needs the models extra: pip install ".[models]"') from None

    network = case.place(case.once(lambda: AutoModel.from_pretrained(model)))  # Loaded in eval mode.
    tokenizer = case.once(lambda: AutoTokenizer.from_pretrained(model))
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    length = len(tokenizer(text).input_ids)
    tokens = tokenizer(
        [text], padding="max_length", max_length=case.max_size, padding_side="right", return_tensors="pt"
    )

    def encode(ids: Any, real: Any) -> Any:
        if ids.shape[1] < length:
            raise ValueError(f"the text alone has {length} tokens")
        output = network(input_ids=ids, attention_mask=real if mask else None)
        return {
            "last_hidden_state": output.last_hidden_state[:, :length],
            "pooler_output": output.get("pooler_output"),
        }

    return Workload(
        encode, tokens.input_ids, tokens.attention_mask, in_dims=1, compare="whole", label="padded length"
    )
