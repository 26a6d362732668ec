import pytest

from gaussmix.io.tables import chunks, inputs, npy, parquet, records, segments


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Makes a file of a few kilobytes behave as a large one."""
    for module in (segments, npy, parquet, chunks):
        monkeypatch.setattr(module, "BLOCK_BYTES", 400)
    monkeypatch.setattr(segments, "FIRST_SEGMENT_BYTES", 500)
    monkeypatch.setattr(segments, "FOOTER_BYTES", 64)
    monkeypatch.setattr(inputs, "MAX_BUFFERED_BYTES", 1000)
    monkeypatch.setattr(chunks, "MAX_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(records, "BLOCK_CELLS", 60)
