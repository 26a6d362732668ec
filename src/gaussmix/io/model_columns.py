"""Matches a file's columns to the features of a saved model."""

from collections.abc import Sequence

from gaussmix.distributions.number_formats import format_count
from gaussmix.io.messages import Message, Option, format_names
from gaussmix.io.tables.columns import MAX_LISTED_COLUMNS, Selection, are_default_names, has_column, make_default_name
from gaussmix.io.tables.reader import TableReader


def select_given_columns(reader: TableReader, columns: Selection, names: Sequence[str] | None, n_features: int) -> None:
    """Select `columns` as the features of a model with these `names`."""
    reader.select_columns(columns)
    if (count := len(reader.parsed_columns)) != n_features:
        raise ValueError(
            Message(t"The model has {format_count(n_features, 'column')}, but {Option('columns')} names {count}.")
        )
    if reader.source.header is not None and sorted(reader.measurement_names) == sorted(names or ()):
        reader.select_columns(names)  # the model's own names identify its features in any order


def select_model_columns(reader: TableReader, names: Sequence[str] | None, n_features: int) -> str | None:
    """Select a model's features by name, or in order where either side has no names of its own.

    Return a note if the order had to be assumed.
    """
    has_header = reader.source.header is not None
    has_feature_names = names is not None and not are_default_names(names)
    default_names = [make_default_name(j) for j in range(n_features)]
    if names is None and has_header and [name for name in reader.names if are_default_names([name])] == default_names:
        names = default_names  # as in the samples and labels that are written for such a model
    absent = [name for name in names or () if not has_column(name, reader.names)]
    if has_feature_names and has_header:
        if absent:
            raise ValueError(
                Message(
                    t"{reader.input_name} lacks the model's {format_names(absent)}. "
                    t"Its columns are {format_names(reader.names, MAX_LISTED_COLUMNS)}. "
                    t"If they were renamed, list them in the model's order with {Option('columns')}."
                )
            )
        reader.select_columns(names)
        return None
    indices = reader.guess_measurement_columns()
    guessed_names = {reader.names[j] for j in indices}
    if names is not None and not absent and (len(indices) != n_features or guessed_names == set(names)):
        reader.select_columns(names)
        return None
    if len(reader.names) == n_features:
        indices = list(range(n_features))
    if len(indices) != n_features:
        raise ValueError(
            Message(
                t"The model has {format_count(n_features, 'column')}, but {reader.input_name} has {len(indices)} of "
                t"numbers and there are no names to match them by. "
                t"List them in the model's order with {Option('columns')}."
            )
        )
    reader.select_columns(indices)
    selected = format_names([reader.names[j] for j in indices])
    if has_feature_names:
        return f"There is no header, so took {selected} as {format_names(names or ())}."
    return f"The model has no column names, so used {selected} in that order." if has_header else None
