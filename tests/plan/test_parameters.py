"""Other MPIs' parameters and variables act or are refused, unless they only tune."""

import re
import shutil
from pathlib import Path

import pytest
from harness import ROOT, needs, run, shell_script, sorted_lines

FILES = {"h": "a slots=4\nb slots=4\n", "bare": "a\nb\n", "ranks": "rank 0=b slot=2\nrank 1=a slot=1\n"}

# A parameter, the rest of the command line, and the option that Open MPI documents as its equal.
LIKE_AN_OPTION = [
    ("rmaps_base_n_pernode=2", "--hostfile h", "-N 2"),
    ("rmaps_ppr_n_pernode=3", "--hostfile h --map-by node", "-N 3"),
    ("rmaps_base_pernode=true", "--hostfile h", "--pernode"),
    ("rmaps_ppr_n_persocket=1", "--hostfile h", "--npersocket 1"),
    ("rmaps_base_pattern=3:numa", "--hostfile h", "--ppr 3:numa"),
    ("rmaps_base_bynode=1", "--hostfile h", "--bynode"),
    ("rmaps_base_bycore=1", "--hostfile h", "--bycore"),
    ("rmaps_base_schedule_policy=node", "--hostfile h", "--map-by node"),
    ("mapby=package", "--hostfile h", "--map-by package"),
    ("rankby=node", "--hostfile h", "--rank-by node"),
    ("rmaps_base_cpus_per_rank=2", "--hostfile h", "--cpus-per-rank 2"),
    ("rmaps_base_no_schedule_local=1", "-H localhost,a", "--nolocal"),
    ("rmaps_rank_file_path=ranks", "", "--rankfile ranks"),
    ("orte_rankfile=ranks", "", "--rankfile ranks"),
    ("hwloc_base_cpu_set=2-3", "-H a:2", "--cpu-set 2-3"),
    ("hwloc_base_cpu_list=4,6", "-H a:2", "--cpu-set 4,6"),
    ("hwloc_default_cpu_list=1", "-H a:1", "--cpu-set 1"),
    ("hwloc_base_bind_to_core=1", "-H a:2", "--bind-to core"),
    ("hwloc_base_bind_to_socket=1", "-H a:4", "--bind-to package"),
    ("orte_default_dash_host=a:2,b", "", "-H a:2,b"),
    ("prte_default_hostfile=h", "", "--hostfile h"),
]

HYDRA_LIKE_AN_OPTION = [
    ("I_MPI_PERHOST=2", "--hostfile h -n 6", "-ppn 2"),
    ("I_MPI_PIN=off", "-H a:2", "--bind-to none"),
    ("I_MPI_PIN_DOMAIN=socket", "-H a:4", "--bind-to package"),
    ("I_MPI_PIN_DOMAIN=4:compact", "-H a:2", "--bind-to hwthread:4"),
    ("I_MPI_PIN_PROCESSOR_LIST=5,0-1", "-H a:3", "-bind-to user:5,0,1"),
    ("HYDRA_BINDING=core", "-H a:2", "-bind-to core"),
    ("HYDRA_MAPPING=numa", "-H a:2", "-map-by numa"),
]

REFUSED = """
    orte_max_vm_size=2 prte_max_vm_size=2 orte_soft_locations=1 ras_base_multiplier=2 ras_simulator_num_nodes=4
    ras_slurm_enable_dyn_alloc=1 ras_slurm_use_entire_allocation=1 rmaps_rank_file_physical=1 rmaps_dist_device=mlx5_0
    hwloc_base_topo_file=t.xml hwloc_base_mem_alloc_policy=local_only mca_base_envar_file_prefix=f plm_rsh_chdir=/
    plm_ssh_pass_libpath=/lib opal_set_max_sys_limits=stacksize:unlimited ess_base_forward_signals=SIGUSR1,SIGXCPU
    odls_base_signal_direct_children_only=1 orte_allowed_exit_without_sync=1 prte_report_child_jobs_separately=1
    state_base_max_restarts=3 orte_xml_output=1 orte_xterm=1
"""

HYDRA_REFUSED = """
    HYDRA_ENV=none HYDRA_MEMBIND=interleave HYDRA_LAUNCHER=manual I_MPI_PIN_DOMAIN=[0x3,0xc] I_MPI_GTOOL=gdb:0
    I_MPI_PIN_PROCESSOR_LIST=all:map=scatter I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0
"""


def as_variable(assignment, prefix=""):
    name, value = assignment.split("=", 1)
    return {prefix + name: value}


@pytest.mark.parametrize(("parameter", "rest", "option"), LIKE_AN_OPTION)
def test_a_parameter_places_ranks_as_its_option_does(places, parameter, rest, option):
    expected = places(f"{rest} {option}", files=FILES)
    assert places(rest) != expected
    assert places(f"{rest} --mca {parameter.replace('=', ' ')}") == expected


@pytest.mark.parametrize(("variable", "rest", "option"), HYDRA_LIKE_AN_OPTION)
def test_hydras_variable_places_ranks_as_its_option_does(places, variable, rest, option):
    expected = places(f"{rest} {option}", files=FILES)
    assert places(rest) != expected
    assert places(rest, env=as_variable(variable)) == places(f"{rest} -genv {variable}") == expected


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--prtemca rmaps_base_pernode 1", {}),
        ("-x OMPI_MCA_rmaps_base_pernode=1", {}),
        ("", {"env": {"OMPI_MCA_rmaps_base_pernode": "1"}}),
        ("", {"env": {"PRTE_MCA_rmaps_base_pernode": "1"}}),
        ("", {"files": {".openmpi/mca-params.conf": "rmaps_base_pernode = 1"}}),
        ("", {"files": {".prte/mca-params.conf": "rmaps_base_pernode = 1"}}),
        ("--tune f", {"files": {"f": "rmaps_base_pernode = 1"}}),
        ("--mca mca_base_param_files missing,f", {"files": {"f": "rmaps_base_pernode = 1"}}),
        ("", {"env": {"OMPI_MCA_mca_param_files": "f"}, "files": {"f": "rmaps_base_pernode = 1"}}),
    ],
)
def test_a_parameter_acts_from_every_source(hosts, options, keywords):
    assert hosts(f"-H a:2,b:2 {options}", **keywords) == "a b"


def test_named_files_replace_the_default_ones_and_yield_to_variables(hosts, dry_run):
    files = {".openmpi/mca-params.conf": "rank_by = node", "1": "ranks_per_host = 2", "2": "ranks_per_host = 3"}
    options = "-H a:4,b:4 --mca mca_base_param_files 1,2"
    assert hosts(options, files=files) == "a a b b"
    assert hosts(options, env={"OMPI_MCA_rmaps_base_n_pernode": "1"}) == "a b"
    assert "there is no file typo" in dry_run("--mca mca_base_param_files typo").stderr


def test_a_stronger_source_switches_a_parameter_off(hosts):
    variables = {"OMPI_MCA_rmaps_base_bynode": "1", "OMPI_MCA_orte_xml_output": "1"}
    assert hosts("-H a:2,b:2 --mca rmaps_base_bynode 0 --mca orte_xml_output false", env=variables) == "a a b b"


def test_an_option_beats_a_parameter(hosts, places):
    variables = {"OMPI_MCA_rmaps_base_n_pernode": "1", "OMPI_MCA_rmaps_base_no_oversubscribe": "1"}
    assert hosts("-H a,b -N 2 --oversubscribe", env=variables) == "a a b b"
    assert places("-H a --cpu-set 1", "core:4 pu:1", env={"OMPI_MCA_hwloc_base_cpu_set": "2"}) == "a/1"


@pytest.mark.parametrize(("slots", "count"), [("3", 3), ("sockets", 2), ("numas", 4), ("hwthreads", 24), ("none", 1)])
def test_default_slots_are_for_hosts_that_are_given_none(hosts, slots, count):
    options = f"--hostfile h --bind-to none --mca orte_set_default_slots {slots}"
    assert hosts(options, files={"h": "a\nb slots=1"}).split() == ["a"] * count + ["b"]
    assert hosts(f"{options} --mca prte_set_default_slots_override 1").split() == ["a"] * count + ["b"] * count


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("rmaps_base_no_oversubscribe 1", "NOOVERSUBSCRIBE allows only 1"),
        ("orte_allocation_required 1", "only inside a batch job"),
        ("orte_set_default_slots many", '"many" is not a part of a host'),
        ("rtos autorestart", 'Dunlin has no "autorestart"'),
    ],
)
def test_a_parameter_can_forbid_the_job(refusal, parameter, message):
    assert message in refusal(f"-H a -n 2 --mca {parameter}")


@pytest.mark.parametrize(
    "assignment", [f"OMPI_MCA_{parameter}" for parameter in REFUSED.split()] + HYDRA_REFUSED.split()
)
def test_what_would_change_the_job_and_cannot_is_refused(refusal, assignment):
    assert f"cannot honour {assignment.removeprefix('OMPI_MCA_')}; " in refusal("", env=as_variable(assignment))


def test_the_doctors_jobs_ignore_a_sites_placement_and_labels(dunlin):
    names = ["rmaps_base_no_oversubscribe", "rmaps_base_no_schedule_local", "orte_tag_output"]
    assert "\n0 problems" in dunlin("doctor", env={f"OMPI_MCA_{name}": "1" for name in names}).stdout


def test_a_report_that_dunlin_lacks_gets_a_warning(dry_run):
    assert "pml_monitoring_enable has no effect; use --profile" in dry_run("--mca pml_monitoring_enable 1").stderr


def test_a_rank_of_another_launcher_refuses_nothing(program):
    done = run(program("commands/version.c"), env={"OMPI_MCA_orte_xterm": "1", "HYDRA_ENV": "none"})
    assert (done.stdout[:7], done.stderr) == ("1 ranks", "")


def debian_defaults():
    listing = run("/usr/bin/ompi_info", "--all", "--parsable").stdout
    # Its own paths name files that hold Debian's choices.
    found = re.findall(r'(?m)^mca:\w+:\w+:param:(\w+):value:"?([^"\n]*)', listing)
    return {name: "" if value.startswith("/") else value for name, value in found}


def recorded_defaults():
    lines = (Path(__file__).parent / "prrte-parameters.txt").read_text().splitlines()
    return dict(word.split("=", 1) for line in lines if not line.startswith("#") for word in line.split())


@pytest.mark.parametrize("read", [pytest.param(debian_defaults, marks=needs("/usr/bin/ompi_info")), recorded_defaults])
def test_every_parameter_is_known_and_its_default_runs_quietly(dry_run, read):
    defaults = read()
    assert len(defaults) > 100
    done = dry_run("-n 1", env={f"OMPI_MCA_{name}": value for name, value in defaults.items()})
    assert done.stderr == ""


def test_every_row_names_a_setting():
    settings = re.findall(r"SETTING\((\w+)", (ROOT / "spec/settings.def").read_text())
    rows = "".join(path.read_text() for path in ROOT.glob("spec/*.def"))
    targets = re.findall(r'(?m)^MEANS\(.*, (\w+), "', rows)
    assert targets and set(targets) <= set(settings)


def test_what_slurm_sets_for_other_launchers_is_quiet(dry_run):
    names = ["OMPI_MCA_plm_slurm_args", "HYDRA_LAUNCHER_EXTRA_ARGS", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"]
    variables = dict.fromkeys(names, "--external-launcher") | {"I_MPI_HYDRA_BOOTSTRAP": "slurm", "I_MPI_ROOT": "/"}
    assert dry_run("", env=variables).stderr == ""


def test_hydras_range_of_ports_reaches_the_ranks(mpirun):
    show = "printenv", "DUNLIN_TCP_PORT_MIN", "DUNLIN_TCP_PORT_RANGE"
    assert mpirun("-n", 1, *show, env={"MPIR_CVAR_CH3_PORT_RANGE": "50000:50099"}).stdout == "50000\n100\n"


@pytest.mark.parametrize("parameter", ["orte_tag_output 1", "iof_tag_output true", "output tag"])
def test_a_parameter_tags_the_output(mpirun, parameter):
    assert mpirun("--mca", *parameter.split(), "-n", 1, "echo", "a").stdout == "[1,0]<stdout>: a\n"


@pytest.mark.parametrize("option", ["--exec-agent {}", "--mca orte_fork_agent {}", "--rtos exec-agent={}"])
def test_an_exec_agent_starts_each_rank(mpirun, tmp_path, option):
    agent = shell_script(tmp_path / "agent", 'echo "$1 $PMI_RANK"; shift; exec "$@"')
    shell_script(tmp_path / "program", 'echo "$1"')
    options = [word.format(f"{agent} 'a b'") for word in option.split()]
    done = mpirun(*options, "-n", 2, "--path", tmp_path, "program", "c")
    assert sorted_lines(done) == ["a b 0", "a b 1", "c", "c"]


@pytest.mark.root
@pytest.mark.parametrize("daemon", ["", "orted", "/opt/openmpi/bin/prted"])
def test_a_launch_agent_starts_the_other_hosts_daemons(two_hosts, launcher, daemon):
    options = "--launch-agent", f"env WRAPPED=yes {daemon}", "-l", "-H", "node1,node2"
    assert sorted_lines(two_hosts.run(launcher, *options, "sh", "-c", "echo is $WRAPPED")) == ["[0] is", "[1] is yes"]


@pytest.mark.parametrize("option", ["--mca orte_abort_on_non_zero_status 0", "--rtos error-nonzero-status=false"])
def test_a_job_can_outlive_a_failed_command(mpirun, tmp_path, option):
    first = "sh", "-c", "echo $$ >first; exit 3"
    second = "sh", "-c", "until [ -s first ] && ! kill -0 $(cat first) 2>/dev/null; do sleep 0.05; done; echo alive"
    done = mpirun(*option.split(), "-n", 1, *first, ":", "-n", 1, *second, cwd=tmp_path)
    assert done.stdout == "alive\n"
    assert "exited with status 3" in done.stderr


@pytest.mark.parametrize(
    "variables",
    [{"OMPI_MPI_THREAD_LEVEL": "3"}, {"MPIR_CVAR_DEFAULT_THREAD_LEVEL": "MPI_THREAD_MULTIPLE"}, {}],
)
def test_a_variable_gives_the_thread_level_of_mpi_init(mpirun, program, variables):
    done = mpirun("-n", 1, program("plan/thread_level.c"), env=variables)
    assert done.stdout == ("multiple\n" if variables else "single\n")


@pytest.fixture
def site(build, tmp_path):
    """Runs the mpirun of an installation whose override file holds `text`."""
    for folder in ("bin", "lib", "etc"):
        (tmp_path / folder).mkdir()
    shutil.copy(build.command("mpirun"), tmp_path / "bin")
    shutil.copy(build.folder / "lib/libdunlin_loader.so", tmp_path / "lib")

    def mpirun(text, *words, **keywords):
        (tmp_path / "etc/openmpi-mca-params-override.conf").write_text(text)
        return run(tmp_path / "bin/mpirun", *words, **keywords)

    return mpirun


def test_the_sites_override_beats_every_source_and_says_so(site):
    job = "--mca", "btl", "ofi", "-n", 1, "printenv", "DUNLIN_JOB_FIXED_BTL"
    done = site("btl = self,tcp", *job, env={"DUNLIN_BTL": "sm"})
    assert done.stdout == "self,tcp\n"
    assert [line.split()[2] for line in done.stderr.splitlines()] == ["DUNLIN_BTL", "--mca"]
    assert 'the site has set btl to "self,tcp" in ' in done.stderr
    assert site("btl = self,tcp\nmca_base_suppress_override_warning = 1", *job).stderr == ""


def test_the_sites_override_beats_options(site):
    job = "--do-not-launch", "-H", "a:2,b:2", "--map-by", "slot", "true"
    assert "a: ranks 0,2" in site("rmaps_base_mapping_policy = node", *job).stdout
    done = site("rmaps_base_no_oversubscribe = 1", "--oversubscribe", "-n", 5, *job, check=False)
    assert "--oversubscribe has no effect" in done.stderr and "allows only 4" in done.stderr


def test_the_sites_override_holds_inside_a_rank(site, program):
    job = "-n", 1, "env", "DUNLIN_THREAD_LEVEL=single", program("plan/thread_level.c")
    assert site("thread_level = multiple", *job).stdout == "multiple\n"
