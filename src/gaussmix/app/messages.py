"""Words notes and errors in the terms of the window's controls."""

from gaussmix.io.messages import Option, render_message

OPTION_LABELS = {
    "sheet": "Sheet",
    "decimal": "Decimal mark",
    "separator": "Separator",
    "header": "Header",
    "skip": "Rows to skip",
    "missing": "Missing-value mark",
    "exclude": "Columns to exclude",
    "encoding": "Encoding",
    "n_components": "Components",
    "covariance_type": "Structure",
    "assignment": "Assignment",
    "prior": "Prior",
    "rank": "Rank",
    "family": "Family",
    "dof": "Degrees of freedom",
    "noise": "Noise",
    "sample_weight": "Weights",
    "weight_type": "Weight type",
    "labels": "Known labels",
    "dtype": "Precision",
    "n_resamples": "Bootstrap resamples",
}
HEADER_CHOICES: dict[str, str | bool] = {"first row has names": True, "first row is data": False}


def format_message(message: str | BaseException) -> str:
    """Return a note or an error with each option spelled as the label of its control."""
    return render_message(message, _format_control)


def _format_control(option: Option) -> str:
    label, value = OPTION_LABELS.get(option.name, option.name), option.value
    if option.name == "header":
        value = next((text for text, choice in HEADER_CHOICES.items() if choice is value), None)
    return f"“{label}”" if value is None or value is True else f"“{label}: {value}”"
