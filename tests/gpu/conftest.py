"""Without a CUDA GPU, kernels run in Triton's interpreter, which must be selected before they are defined."""

import os
from importlib.util import find_spec

if find_spec("torch") and find_spec("triton"):
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"
else:
    collect_ignore_glob = ["test_*.py"]
