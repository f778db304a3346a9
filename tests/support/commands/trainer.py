"""A small language model under Hugging Face's Trainer, with DataLoader workers and a log."""

import sys

import torch
import transformers

transformers.set_seed(0)
config = transformers.GPT2Config(
    vocab_size=64, n_positions=16, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
)
rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(64, (32, 16))]
arguments = transformers.TrainingArguments(
    output_dir=sys.argv[1],
    max_steps=4,
    per_device_train_batch_size=8,
    learning_rate=1e-3,
    dataloader_num_workers=1,
    logging_steps=1,
    report_to=[],
    use_cpu=True,
)
transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=rows).train()
