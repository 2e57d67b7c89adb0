"""A folder for Parquet files, on local disk or in a bucket, and the SQL that names what is in it."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from harness.minio import ACCESS_KEY, REGION, SECRET_KEY


@dataclass(frozen=True)
class Place:
    fs: pyarrow.fs.FileSystem
    root: str
    endpoint: str | None = None  # None on local disk

    def uri(self, path: str) -> str:
        return f"{'s3://' if self.endpoint else ''}{self.root}/{path}"

    def _keys(self) -> str:
        keys = {
            "endpoint": self.endpoint,
            "region": REGION,
            "access_key": ACCESS_KEY,
            "secret_key": SECRET_KEY,
        }
        return "".join(f", \"s3.{key}\" = '{value}'" for key, value in keys.items()) if self.endpoint else ""

    def source(self, path: str) -> str:
        """The table function that reads `path`."""
        return (
            f'{"s3" if self.endpoint else "local"}(\'{self.uri(path)}\', "format" = "parquet"{self._keys()})'
        )

    def copy(self, source: str, path: str) -> str:
        return f"COPY {source} TO '{self.uri(path)}' (FORMAT parquet{self._keys()})"

    def put(self, path: str, data: bytes) -> None:
        if not self.endpoint:
            self.fs.create_dir(f"{self.root}/{path}".rpartition("/")[0])
        with self.fs.open_output_stream(f"{self.root}/{path}", compression=None) as out:
            out.write(data)

    def write(self, path: str, table: pa.Table, **options: object) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, **options)
        self.put(path, sink.getvalue().to_pybytes())

    def read(self, path: str) -> pa.Table:
        return pq.read_table(f"{self.root}/{path}", filesystem=self.fs)

    def files(self) -> list[str]:
        found = self.fs.get_file_info(
            pyarrow.fs.FileSelector(self.root, recursive=True, allow_not_found=True)
        )
        return sorted(info.path.removeprefix(f"{self.root}/") for info in found if info.is_file)
