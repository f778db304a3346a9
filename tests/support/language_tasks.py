"""Tasks on language models, as users write them."""

import torch

from bitsweep import SIZE, Workload

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ["A good name for a cat is", "Explain in simple words why the sky is blue during the day."]
SENTENCES = [
    "Opening hours",
    "Can I change the delivery address after the order has left your warehouse?",
    "Gift cards",
    "The charger stopped working after two weeks, and I no longer have the box that it came in.",
]


def generate(case, new=4):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    # Its rotary frequencies are float32 even so, and placing it must leave them that.
    model = case.place(case.once(lambda: AutoModelForCausalLM.from_pretrained(CHAT, dtype=case.dtype)))
    tokenizer = AutoTokenizer.from_pretrained(CHAT, padding_side="left")

    def continued(texts):
        batch = tokenizer(texts, padding=True, return_tensors="pt")
        made = model.generate(
            **batch,
            min_new_tokens=new,
            max_new_tokens=new,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return {"tokens": made.sequences[:, -new:], "logits": torch.stack(made.logits, 1)}

    return Workload(continued, PROMPTS)


def left_padding(case, positions):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    model = case.once(lambda: AutoModelForCausalLM.from_pretrained(name))
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left", pad_token="<|endoftext|>")

    def next_token(length):
        batch = tokenizer(
            ["The bakery opens at six"], padding="max_length", max_length=length, return_tensors="pt"
        )
        if positions:
            batch["position_ids"] = (batch.attention_mask.cumsum(1) - 1).clamp(min=0)
        return model(**batch).logits[:, -1]

    return Workload(next_token, SIZE, compare="whole", label="padded length")


def encode(case):
    from sentence_transformers import SentenceTransformer

    model = case.once(lambda: SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu"))
    return Workload(lambda n: model.encode(SENTENCES, batch_size=n), SIZE, compare="whole")
