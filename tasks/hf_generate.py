"""A Hugging Face causal model's greedy continuations of the first n prompts, padded on the left."""

from pathlib import Path
from typing import Any

from bitsweep import Case, Unsupported, Workload


def hf_generate(
    case: Case, prompts: str, model: str = "HuggingFaceTB/SmolLM2-135M-Instruct", new_tokens: int = 16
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
    stops = network.generation_config.eos_token_id

    def generate(texts: list[str]) -> Any:
        batch = tokenizer(texts, padding=True, return_token_type_ids=False, return_tensors="pt").to(
            case.device
        )
        made = network.generate(
            **batch,
            max_new_tokens=new_tokens,
            do_sample=False,
            num_beams=1,
            pad_token_id=tokenizer.pad_token_id,
            output_scores=True,
            return_dict_in_generate=True,
        )
        tokens, logits = made.sequences[:, batch.input_ids.shape[1] :], torch.stack(made.scores, 1)
        # A text that has ended goes on being computed for as long as any other in its batch. That is left out.
        is_stop = torch.isin(tokens, torch.tensor([] if stops is None else stops, device=tokens.device))
        has_ended = is_stop.cumsum(1) > is_stop
        unused = new_tokens - tokens.shape[1]
        return {
            "tokens": torch.nn.functional.pad(tokens, (0, unused), value=tokenizer.pad_token_id),
            "logits": torch.nn.functional.pad(logits.masked_fill(has_ended[..., None], 0), (0, 0, 0, unused)),
            "text": tokenizer.batch_decode(tokens, skip_special_tokens=True),
        }

    return Workload(generate, texts)
