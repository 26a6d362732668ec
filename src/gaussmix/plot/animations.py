"""An animation that needs no video encoder, in a notebook or in a GIF."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib import pyplot
from matplotlib.animation import AbstractMovieWriter, FuncAnimation
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from gaussmix.io.atomic import write_atomically

_FINAL_PAUSE_SECONDS = 2.0


class HistoryAnimation(FuncAnimation):
    """Calls `draw_frame` with each of `frames`, and pauses on the last."""

    def __init__(
        self, figure: Figure, draw_frame: Callable[[int], Iterable[Artist]], frames: Sequence[int], fps: float
    ) -> None:
        self.figure = figure
        draw_frame(frames[-1])
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # the panels would shift as their labels change
        pause_frames = [frames[-1]] * round(_FINAL_PAUSE_SECONDS * fps)
        super().__init__(figure, draw_frame, [*frames, *pause_frames], interval=1000 / fps)

    def save(
        self,
        filename: str | os.PathLike[str],
        writer: AbstractMovieWriter | str | None = None,
        *args: Any,
        **options: Any,
    ) -> None:
        """Write the animation, as Matplotlib does; a GIF is written atomically, by Pillow."""
        if writer is None and Path(filename).suffix.lower() == ".gif":
            with write_atomically(filename) as temporary_path:
                super().save(temporary_path, "pillow", *args, **options)
        else:
            super().save(os.fspath(filename), writer, *args, **options)

    def _repr_html_(self) -> str:
        pyplot.close(self.figure)  # or the notebook shows a static figure as well
        return self.to_jshtml()
