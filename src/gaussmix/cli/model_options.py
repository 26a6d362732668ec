"""The flags that describe a model, and their conversion to the keyword arguments of `fit`."""

import argparse
import math
from typing import Any

from gaussmix.cli.arguments import parse_positive_integer
lazy from gaussmix.fitting.m_step.structures import COVARIANCE_TYPES, LOW_RANK
lazy from gaussmix.fitting.options import parse_options
lazy from gaussmix.io.fit_messages import mark_options_in_errors


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add_option = parser.add_argument_group("the model").add_argument
    add_option(
        "-k",
        "--components",
        type=parse_count_or_auto,
        default="auto",
        metavar="N|auto",
        help="how many components (default: auto)",
    )
    add_option(
        "--max-components", type=parse_positive_integer, metavar="N", help="the largest number that -k auto may choose"
    )
    add_option(
        "--covariance",
        metavar="TYPE|auto",
        help="full, diag, tied, spherical, low_rank, or EII to VVV (default: auto)",
    )
    add_option(
        "--rank",
        type=parse_count_or_auto,
        metavar="N|auto",
        help="the number of axes of each covariance; implies --covariance low_rank",
    )
    add_option("--family", type=str.lower, choices=["gaussian", "t"], help="t fits heavy tails (default: gaussian)")
    add_option(
        "--dof",
        type=_parse_dof,
        metavar="X|auto",
        help="the degrees of freedom of all components; implies --family t (default: fitted for each)",
    )
    add_option("--noise", action="store_true", help="add a uniform background for outliers; their component is -1")
    add_option(
        "--criterion", type=str.lower, choices=["bic", "icl"], default="bic", help="what auto minimises (default: bic)"
    )
    add_option("--equal-weights", action="store_true", help="give every component the same weight")
    add_option("--hard", action="store_true", help="assign each row wholly to its most probable component")
    add_option("--prior", action="store_true", help="MAP with a weak prior, which regularizes small components")
    add_option(
        "--dtype",
        type=str.lower,
        choices=["auto", "float64", "float32"],
        default="auto",
        help="the precision of the arithmetic (default: auto, which keeps float64 accuracy)",
    )


def parse_count_or_auto(text: str) -> int | str:
    if text.lower() == "auto":
        return "auto"
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is neither auto nor an integer of 1 or more")
    return int(text)


def _parse_dof(text: str) -> float | str:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        if text.lower() == "auto":
            return "auto"
    raise argparse.ArgumentTypeError(f"{text!r} is neither auto nor a positive number")


def get_fit_keywords(options: argparse.Namespace) -> dict[str, Any]:
    """Invalid combinations are refused here, before a long file is read."""
    covariance_type = (options.covariance or ("auto" if options.rank is None else LOW_RANK)).replace("-", "_")
    if covariance_type.lower() not in map(str.lower, COVARIANCE_TYPES):
        raise ValueError(f"--covariance {options.covariance!r} is none of {', '.join(COVARIANCE_TYPES)}.")
    if options.components != "auto" and options.components > (options.max_components or options.components):
        raise ValueError(f"-k {options.components} is more than --max-components {options.max_components}.")
    keywords = {
        "n_components": options.components,
        "covariance_type": covariance_type,
        "assignment": "hard" if options.hard else "soft",
        "rank": options.rank or "auto",
        "family": options.family or ("gaussian" if options.dof is None else "t"),
        "dof": None if options.dof == "auto" else options.dof,
    }
    for name in ("max_components", "noise", "criterion", "equal_weights", "prior", "dtype", "weight_type"):
        keywords[name] = getattr(options, name)
    with mark_options_in_errors():
        parse_options(**keywords)
    return keywords
