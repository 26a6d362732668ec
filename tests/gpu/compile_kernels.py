"""Compile each plan's kernels for one CUDA architecture, with no GPU, and print their shared memory as JSON.

This is a program of its own, since a process that uses Triton's interpreter cannot compile.
"""

import json
import sys

import torch
import triton
from conformance import make_problem
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from gaussmix.compute.origins import find_shared_origin
from gaussmix.compute.triton import formulations, plans


def list_plans():
    """For each configuration of blocks, the plan with the most features, which needs the most memory."""
    widest = {}
    for dtype in "float32", "float64":
        for is_diagonal in False, True:
            for n_features in range(1, plans.MAX_CENTRED_FEATURES + 1):
                candidates = [plans.plan_centred(n_features, is_diagonal, dtype)]
                if is_diagonal or n_features <= plans.MAX_MONOMIAL_FEATURES:
                    candidates += [
                        plans.plan_polynomial(k, n_features, is_diagonal, dtype) for k in (8, 16, 32, 64, 65)
                    ]
                    candidates += [plans.plan_scalar(k, n_features, is_diagonal, dtype) for k in (4, 8, 16, 32)]
                widest |= {plan._replace(n_features=0): plan for plan in candidates if plan}
    return list(widest.values())


def main():
    target, shared_bytes = GPUTarget("cuda", int(sys.argv[1]), 32), {}

    def compile_kernel(kernel, grid, launch, *arguments, **constants):
        values = dict(zip(kernel.arg_names, arguments, strict=False))
        constants |= {name: None for name, value in values.items() if value is None}
        constants["BLOCK_SAMPLES"] = launch.block_samples
        signature = {name: "constexpr" if name in constants else mangle_type(values[name]) for name in kernel.arg_names}
        aligned = [i for i, (name, kind) in enumerate(signature.items()) if kind.startswith("*") or name == "pitch"]
        source = ASTSource(kernel, signature, constants, {(i,): [["tt.divisibility", 16]] for i in aligned})
        compiled = triton.compile(source, target, {"num_warps": launch.n_warps, "num_stages": launch.n_stages})
        shared_bytes[f"{kernel.__name__} {arguments[0].dtype} {launch} {constants}"] = compiled.metadata.shared

    formulations.launch_kernel = compile_kernel
    for index, plan in enumerate(list_plans()):
        has_options = index % 2 == 1  # weights, noise and hard assignment
        form, features = "diagonal" if plan.is_diagonal else "full", ["noise"] * has_options
        batch, parameters = make_problem(10, plan.n_features, plan.block_components, form, features=features)
        X = torch.as_tensor(batch.X, dtype=getattr(torch, plan.dtype))
        formulation = formulations.create_formulation(plan, parameters, find_shared_origin(parameters.means), X)
        chunk = formulations.Chunk(X, torch.as_tensor(batch.weights) if has_options else None)
        formulation.sum_chunk(chunk, hard=has_options)
        if plan.tile > 1:
            formulation.compute_scores(chunk)
    print(json.dumps(shared_bytes))


if __name__ == "__main__":
    main()
