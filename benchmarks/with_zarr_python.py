"""The `keyreel` command, with every chunk of the store written and read through zarr-python."""

from keyreel.video import helper

helper.warm_up(2)  # as the command does before its own large imports

import zarr  # noqa: E402

from keyreel.cli.main import main  # noqa: E402
from keyreel.store.chunks import StoredArray  # noqa: E402

_opened: dict[str, zarr.Array] = {}


def _create(self, dimensions, attributes):
    _opened[self.path] = zarr.create_array(
        self.path,
        shape=self.shape,
        dtype=self.dtype,
        chunks=(self.chunk_rows, *self.shape[1:]),
        chunk_key_encoding={"name": "default", "separator": "."},
        compressors=zarr.codecs.ZstdCodec(level=1, checksum=True),
        dimension_names=dimensions,
        attributes=attributes,
        overwrite=True,
    )


def _rows(self, chunk):
    return slice(self.rows_of(chunk).start, self.rows_of(chunk).stop)


StoredArray.create = _create
StoredArray.write = lambda self, chunk, values: _opened[self.path].__setitem__(
    _rows(self, chunk), values
)
StoredArray.read = lambda self, chunk: _opened[self.path][_rows(self, chunk)]
main()
