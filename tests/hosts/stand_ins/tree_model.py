"""The logits of a real model, for tests that do their own decoding."""

import torch
from transformers import AutoModelForCausalLM, DynamicCache


class Model:
    """All sequences share one cache, a tree of tokens, so a common prefix is computed once."""

    def __init__(self, folder):
        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self.clear()

    def clear(self):
        self.cache, self.paths, self.states = DynamicCache(), {(): []}, []

    @torch.no_grad()
    def logits(self, sequences):
        new = []
        for sequence in sequences:
            known = next(length for length in range(len(sequence), -1, -1) if sequence[:length] in self.paths)
            for length in range(known + 1, len(sequence) + 1):
                self.paths[sequence[:length]] = [*self.paths[sequence[: length - 1]], len(self.states) + len(new)]
                new.append(sequence[:length])
        if new:
            sees = torch.zeros(len(new), len(self.states) + len(new), dtype=torch.bool)
            for row, prefix in enumerate(new):
                sees[row, self.paths[prefix]] = True
            output = self.model.model(
                input_ids=torch.tensor([[prefix[-1] for prefix in new]]),
                position_ids=torch.tensor([[len(prefix) - 1 for prefix in new]]),
                attention_mask=sees[None, None],
                past_key_values=self.cache,
            )
            self.states += output.last_hidden_state[0]
        return self.model.lm_head(torch.stack([self.states[self.paths[sequence][-1]] for sequence in sequences]))
