"""The `keyreel` command, with every chunk of the store coded through zarr-python.

Files are read and written as Keyreel does it, so this is the least that zarr-python would cost.
"""

from keyreel.video import helper

helper.warm_up(1)  # as the command does before its own large imports

import zarr  # noqa: E402
from zarr.core.buffer.cpu import Buffer  # noqa: E402

from keyreel.cli.main import main  # noqa: E402
from keyreel.store.chunks import StoredArray  # noqa: E402


def _opened(self, *paths):
    files = {
        path.rpartition("/")[2]: Buffer.from_bytes(self.medium.read(path))
        for path in (f"{self.path}/zarr.json", *paths)
    }
    return zarr.open_array(files).with_config({"write_empty_chunks": True}), files


def _rows(self, chunk):
    return slice(self.rows_of(chunk).start, self.rows_of(chunk).stop)


def _write(self, chunk, values):
    (array, files), path = _opened(self), self._chunk_path(chunk)
    array[_rows(self, chunk)] = values
    self.medium.write(path, files[path.rpartition("/")[2]].to_bytes())


StoredArray.write = _write
StoredArray.read = lambda self, chunk: _opened(self, self._chunk_path(chunk))[0][_rows(self, chunk)]
main()
