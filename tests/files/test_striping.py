"""Lustre's striping hints, against a stand-in for its client."""

import pytest


@pytest.mark.parametrize(
    ("hints", "layouts"),
    [
        (("striping_factor", 8, "striping_unit", 100000), "delayed: magic 0xbd10bd0, 8 stripes of 131072 bytes\n"),
        (("striping_factor", 4), "delayed: magic 0xbd10bd0, 4 stripes of 0 bytes\n"),
        (("striping_factor", -1), "delayed: magic 0xbd10bd0, 65535 stripes of 0 bytes\n"),
        ((), ""),
    ],
)
def test_one_rank_gives_a_new_file_its_stripes(mpirun, program, build, tmp_path, hints, layouts):
    build.make("lustre")
    preload = f"LD_PRELOAD={build.folder}/tests/files/liblustre.so"
    assert mpirun("-n", 2, "env", preload, program("files/striped.c"), tmp_path / "file", *hints).stdout == layouts
