"""sentence-transformers/all-MiniLM-L6-v2: BERT, mean pooling and normalisation."""

from pathlib import Path

import transformers
from torch import Tensor, nn

CHECKPOINT = Path(__file__).parent / "checkpoint"


class SentenceEncoder(nn.Module):
    def __init__(self, bert: nn.Module) -> None:
        super().__init__()
        self.bert = bert

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens = self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        weights = attention_mask.unsqueeze(-1).to(tokens.dtype)
        mean = (tokens * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
        return nn.functional.normalize(mean, dim=1)


def create() -> nn.Module:
    transformers.logging.disable_progress_bar()
    return SentenceEncoder(transformers.AutoModel.from_pretrained(CHECKPOINT))
