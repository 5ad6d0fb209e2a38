"""Ranks sentences by their likeness to a query, with all-MiniLM-L6-v2 as it is published.

pip install huggingface_hub 'tokenizers>=1'
python sentence_embeddings.py "QUERY" "SENTENCE"...
"""

import sys

import hotshape
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Which animal sleeps on the sofa?",
    "The compiler fuses three loops into one.",
    "Our cat naps on the couch all afternoon.",
    "Interest rates rose again in March.",
]


def embed(model: hotshape.Model, tokenizer: Tokenizer, texts: list[str]) -> NDArray[np.float32]:
    """Any number of texts, of any length: no shape waits for the compiler."""
    encoder = tokenizer.compile()
    tokens = [encoder.encode(text, padding=None).ids for text in texts]
    ids = np.zeros((len(texts), max(map(len, tokens))), np.int64)
    for row, text_ids in zip(ids, tokens, strict=True):
        row[: len(text_ids)] = text_ids
    mask = (ids != 0).astype(np.int64)
    (states,) = model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
    sums = (states * mask[..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def main() -> None:
    texts = sys.argv[1:] or SENTENCES
    model = hotshape.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    vectors = embed(model, tokenizer, texts)
    print(texts[0])
    for likeness, text in sorted(zip(vectors[1:] @ vectors[0], texts[1:], strict=True))[::-1]:
        print(f"{likeness:6.2f}  {text}")


if __name__ == "__main__":
    main()
