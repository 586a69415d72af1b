def test_windows_work_where_process_vm_calls_are_off(mpirun, program):
    mpirun("--mca", "single_copy", "0", "-n", 3, program("mpi/window_access.c"))
