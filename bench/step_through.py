"""Times steps of a workload's PyTorch module through `gradus.Trainer`, as `interfaces.py` describes.

usage: step_through.py SPEC_JSON FOLDER ROWS CHECKED CHUNK CHUNKS OPTION...
"""

import itertools
import json
import sys
import time
from typing import Any

import gradus
import more_models
from safetensors.torch import load_file


def main() -> None:
    spec, folder = json.loads(sys.argv[1]), sys.argv[2]
    rows, checked, chunk, chunks = map(int, sys.argv[3:7])
    options: dict[str, Any] = {name: value or "true" for name, _, value in (o.partition("=") for o in sys.argv[7:])}
    model, example = more_models.build(spec, rows)
    model.load_state_dict(load_file(options.pop("params")) | load_file(options.pop("buffers")), strict=False)
    data = load_file(f"{folder}/data.safetensors")
    batches = itertools.cycle(zip(*(data[name].clone().split(rows) for name in example), strict=True))

    trainer = gradus.Trainer(model, **options)
    losses = [trainer.step(*next(batches)) for _ in range(checked)]
    times = []
    for _ in range(chunks):
        start = time.perf_counter()
        for _ in range(chunk):
            trainer.step(*next(batches))
        times.append((time.perf_counter() - start) / chunk)
    print(json.dumps({"losses": losses, "step_s": times}))


if __name__ == "__main__":
    main()
