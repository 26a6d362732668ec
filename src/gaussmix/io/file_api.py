"""The public functions whose `X` may also be a path."""

import inspect
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps

from gaussmix.fitting import api
from gaussmix.inference import bootstrap as bootstrap_module
from gaussmix.inference import likelihood_ratio
lazy from gaussmix.io.tables import open_chunks


def _accept_files[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Wrap a function of `X`. A file stays open for the duration of the call."""
    signature = inspect.signature(function)

    @wraps(function)
    def call_function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        bound = signature.bind(*args, **kwargs)
        X = bound.arguments["X"]
        with ExitStack() as stack:
            if isinstance(X, str | os.PathLike):
                bound.arguments["X"] = stack.enter_context(open_chunks(X))
            return function(*bound.args, **bound.kwargs)

    call_function.__module__ = "gaussmix"  # where pickle looks it up, as for a process pool
    return call_function


fit = _accept_files(api.fit)
bootstrap = _accept_files(bootstrap_module.bootstrap)
likelihood_ratio_test = _accept_files(likelihood_ratio.likelihood_ratio_test)
