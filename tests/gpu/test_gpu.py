"""Buffers in GPU memory: against the test driver, or with DUNLIN_TEST_REAL_GPU=1 against NVIDIA's."""

import os
import re
import signal

import pytest
from harness import NO_SHARED_MEMORY, RXM, UCX, run
from network import strict_fabric

REAL = os.environ.get("DUNLIN_TEST_REAL_GPU") == "1"
only_test_driver = pytest.mark.skipif(REAL, reason="needs the test driver")

BY_TCP = NO_SHARED_MEMORY
BY_UCX = (*NO_SHARED_MEMORY, *UCX)
KEEP_MAPPINGS = ("--mca", "gpu_unmap_time", 1000)
ROUTES = [pytest.param((), id="host", marks=pytest.mark.threaded), pytest.param(BY_TCP, id="tcp")]


@pytest.fixture
def with_driver(build, tmp_path):
    """The environment in which programs find the driver."""
    if REAL:
        return {}
    build.make("cuda")
    (tmp_path / "libcuda.so.1").symlink_to(build.folder / "tests/gpu/libcuda.so")
    return {"LD_LIBRARY_PATH": str(tmp_path)}


@pytest.fixture
def launch(mpirun, program, with_driver, tmp_path):
    def start(name, *arguments, options=(), ranks=2, env=None, check=True, abi="standard"):
        command = (*options, "-n", ranks, program(f"gpu/{name}.c", abi), *arguments)
        return mpirun(*command, env=with_driver | (env or {}), cwd=tmp_path, check=check, timeout=600)

    return start


@pytest.fixture
def ucx_for_gpus(build, tmp_path):
    """Makes a libucp.so.0 whose symbols are the stand-in's first, and then those of the real libucp.so."""
    build.make("gpu_ucx")
    empty = ("cc", "-shared", "-x", "c", "/dev/null", "-x", "none", "-Wl,--no-as-needed", "-o")
    run(*empty, tmp_path / "libucp.so")
    run(*empty, tmp_path / "libucp.so.0", build.folder / "tests/gpu/libgpu_ucx.so", f"-L{tmp_path}", "-lucp")
    (tmp_path / "libucp.so").unlink()


@pytest.mark.sanitized
@pytest.mark.parametrize("options", ROUTES)
@pytest.mark.parametrize(("name", "ranks"), [("messages", 2), ("collectives", 3), ("other_calls", 2)])
def test_calls_give_the_right_data_in_device_buffers(launch, name, ranks, options):
    launch(name, ranks=ranks, options=options)


def test_collectives_of_two_ranks_mix_host_and_device(launch):
    launch("collectives", "blocking_collectives_agree_with_the_host")


@only_test_driver
@pytest.mark.parametrize("name", ["messages", "other_calls"])
def test_device_buffers_work_over_a_ucx_that_takes_them(launch, ucx_for_gpus, name):
    launch(name, options=BY_UCX)


@only_test_driver
def test_ucx_gets_device_pointers_if_it_takes_them(launch, ucx_for_gpus):
    launch("paths", "the_network_moves_device_memory_itself", options=BY_UCX)


def libfabric_for_gpus(build, folder):
    """The options and variables with which tcp;ofi_rxm takes the test driver's memory."""
    options = (*NO_SHARED_MEMORY, *RXM, "-x", f"LD_PRELOAD={folder}/libcuda.so.1")
    return options, strict_fabric(build, folder) | {"DUNLIN_TEST_HMEM": "1"}


@only_test_driver
def test_libfabric_gets_device_pointers_if_it_takes_them(launch, build, tmp_path):
    options, env = libfabric_for_gpus(build, tmp_path)
    launch("paths", "the_network_moves_device_memory_itself", options=options, env=env)
    done = launch("paths", "two_allocations_at_one_address_carry_five_messages_each", options=options, env=env)
    assert re.findall(r"(\d+) of device memory", done.stdout) == ["4", "4"]  # a message takes two transfers here


@pytest.mark.parametrize("network", ["tcp", pytest.param("rxm", marks=only_test_driver)])
def test_device_buffers_arrive_whole_when_connections_are_reset(launch, build, tmp_path, network):
    options, env = libfabric_for_gpus(build, tmp_path) if network == "rxm" else (BY_TCP, {})
    done = launch("resets", options=(*options, "--mca", "fabric_timeout", 1), env=env)
    assert len(re.findall(r" [1-9]\d* of device memory", done.stdout)) == (2 if network == "rxm" else 0)


@only_test_driver
def test_ranks_of_a_host_copy_from_device_to_device(launch):
    tests = ("devices_copy_once_and_keep_their_mappings", "a_reallocated_address_is_mapped_again")
    tests += ("pool_memory_and_rooms_with_gaps_are_reached_through_a_buffer_on_the_device",)
    launch("paths", *tests, options=KEEP_MAPPINGS)


@only_test_driver
@pytest.mark.parametrize(
    "test",
    ["short_messages_leave_bounce_buffers_for_long_ones", "a_long_messages_bounce_buffer_is_shared_by_short_ones"],
)
def test_earlier_sizes_send_no_message_through_the_host(launch, test):
    launch("paths", test, options=KEEP_MAPPINGS)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "test",
    [
        "virtual_memory_is_written_once_and_mapped_once",
        "a_buffer_may_start_and_end_anywhere_in_a_range",
        "a_remapped_range_gets_the_data_and_its_old_memory_is_let_go",
        "a_free_ends_only_the_mappings_of_its_own_method",
        "a_buffer_of_too_many_physical_allocations_is_not_exported",
        "pool_memory_is_bounced_and_neither_exported_nor_queried_once_freed",
        "many_messages_await_their_files_at_once",
        "a_rank_writes_its_own_memory_once",
        "finalize_ends_all_mappings",
        "a_kernel_without_pidfd_getfd_bounces_messages",
        pytest.param("any_call_may_be_refused", marks=only_test_driver),
        pytest.param("a_driver_may_lack_the_newer_attributes", marks=only_test_driver),
    ],
)
def test_virtual_memory_is_exported_and_pool_memory_is_not(launch, test):
    launch("exports", test, options=KEEP_MAPPINGS)


@pytest.mark.sanitized
def test_a_rank_lets_go_of_anothers_virtual_memory(launch):
    launch("exports", "nothing_is_left_of_idle_mappings_even_after_a_reset", options=("--mca", "gpu_unmap_time", 0.2))


def test_ranks_that_may_not_reach_each_other_export_nothing(launch):
    launch("exports", "messages_are_bounced", options=(*KEEP_MAPPINGS, "--mca", "single_copy", 0))


@only_test_driver
def test_devices_that_cannot_reach_each_other_export_nothing(launch):
    launch("exports", "messages_are_staged", options=KEEP_MAPPINGS, env={"DUNLIN_TEST_NO_PEERS": "1"})


@only_test_driver
def test_a_driver_that_lacks_a_function_exports_nothing(launch, tmp_path):
    library = tmp_path / "libcuda.so.1"
    older = library.read_bytes().replace(b"cuMemRetainAllocationHandle", b"cuMemRetainAllocationHandl_")
    library.unlink()
    library.write_bytes(older)
    launch("exports", "messages_are_bounced", options=KEEP_MAPPINGS)


@only_test_driver
def test_a_rank_lets_go_of_anothers_memory(launch):
    launch("paths", "an_idle_mapping_is_ended", options=("--mca", "gpu_unmap_time", 0.05))


@only_test_driver
@pytest.mark.parametrize(
    ("options", "env"),
    [(BY_TCP, {}), (BY_UCX, {}), (("--mca", "btl_smcuda_use_cuda_ipc", "0"), {}), ((), {"DUNLIN_TEST_NO_PEERS": "1"})],
    ids=["tcp", "ucx-without-cuda", "switched-off", "devices-apart"],
)
def test_other_messages_are_staged_in_a_pipeline(launch, options, env):
    launch("paths", "staging_is_pinned_pipelined_and_in_long_copies", options=options, env=env)


@only_test_driver
def test_strided_data_moves_in_2d_copies(launch):
    launch("paths", "a_strided_face_takes_one_copy_for_each_plane")


@only_test_driver
def test_a_copy_that_the_driver_refuses_ends_the_job_with_the_reason(launch):
    done = launch("paths", "a_buffer_runs_past_its_allocation", check=False)
    assert done.returncode != 0
    assert "rank 0" in done.stderr
    assert "may run past the end of its allocation" in done.stderr


@only_test_driver
def test_the_test_drivers_memory_faults(launch):
    done = launch("paths", "the_processor_touches_device_memory", ranks=1, check=False)
    assert done.returncode == 128 + signal.SIGSEGV


def answers(done):
    return dict(line.split("=") for line in done.stdout.splitlines())


WITHOUT_GPU = {"before": "mpi,system", "loaded": "0", "built": "1", "rocm": "0,0"}
WITHOUT_GPU |= {"cuda": "0,0", "after": "mpi,system", "session": "mpi,system"}


def test_queries_find_the_gpu_and_nothing_loads_its_driver_before(launch, abi):
    found = answers(launch("queries", ranks=1, abi=abi))
    with_gpu = {"cuda": "1,1", "after": "mpi,system,cuda", "session": "mpi,system,cuda,cuda:device"}
    assert found == WITHOUT_GPU | with_gpu | {"last": "libdunlin_bookmark.so"}


@pytest.mark.parametrize("env", [{"CUDA_VISIBLE_DEVICES": ""}, {"DUNLIN_GPU": "0"}], ids=["no-device", "switched-off"])
def test_queries_deny_what_would_not_work(launch, env):
    assert answers(launch("queries", ranks=1, env=env)).items() >= WITHOUT_GPU.items()


def test_info_says_what_it_found(dunlin, with_driver):
    assert "GPU memory:  cuda: yes: driver for CUDA " in dunlin("info", env=with_driver).stdout
    hidden = dunlin("info", env=with_driver | {"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert "GPU memory:  cuda: no: the driver answers CUDA_ERROR_NO_DEVICE (100)" in hidden


def test_the_benchmark_gives_a_row_for_each_size(launch):
    rows = launch("benchmark", 1024).stdout.splitlines()[1:]
    assert [int(row.split()[0]) for row in rows] == [4, 64, 1024]
