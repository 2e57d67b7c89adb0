"""The sentence model all-MiniLM-L6-v2, from Hugging Face on first use, run by ONNX Runtime on one thread."""

from collections.abc import Sequence

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from harness.tools import cache_dir

NAME = "Xenova/all-MiniLM-L6-v2"
DIMENSION = 384
TOKENS = 64
BATCH = 32


class MiniLm:
    def __init__(self) -> None:
        tokenizer = Tokenizer.from_file(_file("tokenizer.json"))
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            _file("onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """For each text, the mean of its first tokens' vectors, at unit length."""
        whole = (list(self._tokenizer.encode(text).ids) for text in texts)
        tokens = [[*ids[:-1][: TOKENS - 1], ids[-1]] for ids in whole]  # The last one marks the end.
        vectors = np.empty((len(texts), DIMENSION), np.float32)
        # Only texts of one length share a batch, so none is padded.
        for length in sorted(set(map(len, tokens))):
            rows = [row for row, ids in enumerate(tokens) if len(ids) == length]
            for batch in (rows[at : at + BATCH] for at in range(0, len(rows), BATCH)):
                ids = np.array([tokens[row] for row in batch], np.int64)
                feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
                vectors[batch] = self._session.run(None, feed)[0].mean(axis=1)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


def _file(name: str) -> str:
    return str(hf_hub_download(NAME, name, cache_dir=cache_dir() / "models"))
