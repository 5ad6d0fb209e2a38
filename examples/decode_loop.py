"""Continues a text with GPT-2. Each step has a new shape, and none waits for the compiler.

pip install huggingface_hub 'tokenizers>=1'
python decode_loop.py gpt2.onnx "TEXT"

The model takes the tokens, the mask and then its keys and values, and gives the logits and then the
longer keys and values. `bench/architectures.py FOLDER --match gpt2` exports such a file.
"""

import itertools
import sys
from collections.abc import Iterator

import hotshape
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

STEPS = 30


def generate(model: hotshape.Model, prompt: list[int]) -> Iterator[int]:
    """The likeliest next token, again and again."""
    # Each part of the cache is [batch, heads, past, width], and starts with no past.
    shapes = (port.shape for port in model.inputs[2:])
    cache = [np.empty((1, int(shape[1]), 0, int(shape[3])), np.float32) for shape in shapes]
    tokens = prompt
    while True:
        mask = np.ones((1, cache[0].shape[2] + len(tokens)), np.int64)
        logits, *cache = model(np.array([tokens], np.int64), mask, *cache)
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    file, text = sys.argv[1:]
    model = hotshape.load(file)
    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    coder = tokenizer.compile()
    tokens = itertools.islice(generate(model, coder.encode(text).ids), STEPS)
    print(text + coder.decode(list(tokens)))
    counts = model.statistics()
    print(f"{counts['calls']} calls, of which {counts['waited_calls']} waited for the compiler")


if __name__ == "__main__":
    main()
