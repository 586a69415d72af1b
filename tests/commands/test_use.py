"""`dunlin use` and the module take over a shell, and leave its other programs alone."""

import os
import shlex
import sys

import pytest
from harness import ROOT, needs, run, shell_script

VERSION = ROOT / "tests/commands/version.c"
SHOW = "env | grep -v '^_\\|MODULE' | sort"


@pytest.fixture
def shell(build, tmp_path):
    """Runs a script after `dunlin use`, unless `first` is something else."""
    dunlin = shlex.quote(str(build.path("bin/dunlin")))

    def run_script(script, first='eval "$(DUNLIN use)"', env=None):
        return run("bash", "-ec", f"{first}; {script}".replace("DUNLIN use", f"{dunlin} use"), env=env, cwd=tmp_path)

    return run_script


@pytest.fixture(scope="module")
def prebuilt(tmp_path_factory):
    path = tmp_path_factory.mktemp("prebuilt") / "version"
    run("mpicc.openmpi", VERSION, "-o", path)
    return path


@needs("mpicc.openmpi")
def test_a_prebuilt_program_runs_on_dunlin_with_no_launcher(shell, prebuilt, build):
    assert shell("command -v mpirun").stdout == f"{build.folder}/bin/mpirun\n"
    assert shell(prebuilt).stdout.startswith("1 ranks on Dunlin")


def test_python_loads_dunlin(shell, build):
    script = "import ctypes; ctypes.CDLL('libmpi.so.40'); print(open('/proc/self/maps').read())"
    assert f"{build.folder}/lib/dunlin/libmpi.so.40" in shell(shlex.join([sys.executable, "-c", script])).stdout


@needs("mpicc.openmpi")
@pytest.mark.parametrize("other", [pytest.param(name, marks=needs(name)) for name in ("orterun", "mpiexec.mpich")])
def test_a_script_that_names_another_mpirun_gets_dunlins(shell, prebuilt, other):
    assert shell(f"{other} -n 2 sh -c 'test $DUNLIN_JOB_SETTINGS && {prebuilt}'").stdout.startswith("2 ranks on Dunlin")
    assert "Dunlin" not in shell(f"env -u LD_AUDIT {other} --version").stdout


@needs("mpichversion")
def test_another_mpis_tools_describe_their_own_library(shell):
    assert shell("mpichversion").stdout == run("mpichversion").stdout


def test_a_library_may_have_any_amount_of_static_thread_local_storage(shell, tmp_path):
    (tmp_path / "large.c").write_text("__thread char large[300000]; int last(void) { return large[299999] = 7; }")
    (tmp_path / "main.c").write_text("int last(void); int main(int n, char **w) { return last() + n + (*w[1] - 32); }")
    run("cc", "-shared", "-fPIC", "-ftls-model=initial-exec", "large.c", "-o", "liblarge.so", cwd=tmp_path)
    run("cc", "main.c", tmp_path / "liblarge.so", cwd=tmp_path)
    assert shell("./a.out ' ' || echo $?").stdout == "9\n"


def test_using_it_twice_and_undoing_it_leaves_the_shell_as_it_was(shell):
    variables = {"PKG_CONFIG_PATH": "/it's $(here)::/b", "VALGRIND_OPTS": "-q  -v", "GLIBC_TUNABLES": "a=1"}
    variables["MPI_HOME"] = "/opt/other mpi"
    there_and_back = 'eval "$(DUNLIN use)"; eval "$(DUNLIN use --undo)"'
    assert shell(f"{there_and_back}; {SHOW}", env=variables).stdout == shell(SHOW, ":", variables).stdout


def test_undoing_it_leaves_a_folder_that_the_path_had_before(shell, build):
    path = f"{build.folder}/bin:/usr/bin:/bin"
    for before in (":", 'eval "$(DUNLIN use)"'):
        assert shell('eval "$(DUNLIN use --undo)"; echo "$PATH"', f"PATH={path}; {before}").stdout == f"{path}\n"


@needs("modulecmd")
def test_the_module_sets_the_same_variables(shell, build):
    load = f'eval "$(MODULEPATH={build.folder}/share/modulefiles modulecmd bash load dunlin)"'
    variables = {"VALGRIND_OPTS": "-q", "GLIBC_TUNABLES": "a=1"}
    assert shell(SHOW, load, variables).stdout == shell(SHOW, env=variables).stdout


def test_a_conda_environment_does_it_when_it_is_activated(shell, build, tmp_path):
    script = ". etc/conda/activate.d/dunlin.sh; echo $LD_AUDIT; . etc/conda/deactivate.d/dunlin.sh; echo ${LD_AUDIT-no}"
    done = shell(script, "DUNLIN use --conda >&2", {"CONDA_PREFIX": str(tmp_path)})
    assert done.stdout == f"{build.folder}/lib/libdunlin_loader.so\nno\n"


def test_the_doctor_notices_another_mpirun(dunlin, build, tmp_path):
    other = shell_script(tmp_path / "mpirun", "")
    done = dunlin("doctor", "-H", "localhost", env={"PATH": f"{tmp_path}:{build.path('bin')}:{os.environ['PATH']}"})
    assert "another mpirun comes first on PATH" in done.stdout
    assert f"mpirun is {other}" in done.stdout
