"""A Hugging Face encoder or causal model on one text, repeated over the batch."""

from bitsweep import Case, Unsupported, Workload


def hf_batch(
    case: Case,
    model: str = "sentence-transformers/all-MiniLM-L6-v2",
    text: str = "The quick brown fox jumps over the lazy dog",
) -> Workload:
    try:
        from transformers import AutoModel, AutoTokenizer
    except ImportError:
        raise Unsupported('this task needs the models extra: pip install ".[models]"') from None

    network = case.once(lambda: AutoModel.from_pretrained(model))  # Loaded in eval mode.
    tokens = case.once(lambda: AutoTokenizer.from_pretrained(model))(
        [text] * case.max_size, return_tensors="pt"
    )
    network = case.place(network)
    return Workload(
        lambda ids, mask: network(input_ids=ids, attention_mask=mask), tokens.input_ids, tokens.attention_mask
    )
