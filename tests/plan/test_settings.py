import shutil

import pytest
from harness import run

USER_FILE = ".openmpi/mca-params.conf"


def shown(info, name):
    """The value and the source that `dunlin info` gives."""
    return next(line.split(None, 2)[1:] for line in info.stdout.splitlines() if line.startswith(f"{name} "))


def test_each_source_beats_the_weaker_ones(build, tmp_path):
    for folder in ("bin", "lib", "etc", ".openmpi"):
        (tmp_path / folder).mkdir()
    for command in ("dunlin", "mpirun"):
        shutil.copy(build.command(command), tmp_path / "bin")
    variables = {"HOME": str(tmp_path)}

    def agent():
        return shown(run(tmp_path / "bin/dunlin", "info", env=variables), "remote_shell")

    assert agent() == ["ssh", "default"]
    (tmp_path / "etc/openmpi-mca-params.conf").write_text("plm_rsh_agent = site\n")
    assert agent() == ["site", f"{tmp_path}/etc/openmpi-mca-params.conf, line 1"]
    (tmp_path / USER_FILE).write_text("\nplm_ssh_agent = user\n")
    assert agent() == ["user", f"{tmp_path}/{USER_FILE}, line 2"]
    variables["OMPI_MCA_plm_rsh_agent"] = "theirs"
    assert agent() == ["theirs", "OMPI_MCA_plm_rsh_agent"]
    variables["DUNLIN_REMOTE_SHELL"] = "ours"
    assert agent() == ["ours", "DUNLIN_REMOTE_SHELL"]
    job = ["-n", 1, "--mca", "plm_rsh_agent", "typed", "printenv", "DUNLIN_REMOTE_SHELL"]
    assert run(tmp_path / "bin/mpirun", *job, env=variables).stdout == "typed\n"


@pytest.mark.parametrize(
    "text",
    [
        "btl = ^openib,uct",
        "btl=^openib,uct\r\n",
        "\ufeff# ours\n\n\tBTL\t=\t^openib,uct   # no verbs\n",
        'btl = "^openib,uct"',
        "btl = tcp\nbtl = ^openib,uct",
        "--mca btl ^openib,uct",
    ],
)
def test_every_way_of_writing_a_file_reads_the_same(dunlin, tmp_path, text):
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / USER_FILE).write_bytes(text.encode())
    info = dunlin("info", env={"HOME": str(tmp_path)})
    assert (shown(info, "btl")[0], info.stderr) == ("^openib,uct", "")


def test_a_tune_file_holds_settings_and_variables(mpirun, tmp_path):
    (tmp_path / "tune").write_text('-x A=a --mca plm_rsh_args "-p 2" -x B\nstall_time = 7\n')
    show = "printenv", "A", "B", "DUNLIN_REMOTE_SHELL_ARGS", "DUNLIN_STALL_TIME"
    assert mpirun("--tune", tmp_path / "tune", "-genvnone", "-n", 1, *show, env={"B": "b"}).stdout == "a\nb\n-p 2\n7\n"


@pytest.mark.parametrize("value", ["-p 2222", "-q -x -T", "-q -x", "a;b", "-oControlPath=$UNSET/%h", "/*"])
def test_a_lone_mca_in_a_tune_file_takes_the_rest_of_its_line(mpirun, tmp_path, value):
    (tmp_path / "tune").write_text(f"--mca plm_rsh_args {value}\n")
    assert mpirun("--tune", tmp_path / "tune", "-n", 1, "printenv", "DUNLIN_REMOTE_SHELL_ARGS").stdout == f"{value}\n"


def test_open_mpis_own_parameters_are_quiet(dry_run):
    names = (
        "btl_openib_allow_ib coll_tuned_use_dynamic_rules mpi_yield_when_idle btl_tcp_sndbuf orte_base_help_aggregate"
    )
    assert dry_run(" ".join(f"--mca {name} 1" for name in names.split())).stderr == ""


def test_an_unknown_name_gets_one_warning_for_the_whole_job(mpirun, program):
    variables = {"OMPI_MCA_btl_tcp_if_inclde": "lo"}
    done = mpirun("-n", 3, "--mca", "btl_tcp_if_inclde", "lo", program("commands/version.c"), env=variables)
    assert done.stderr.splitlines() == [
        'dunlin: warning: --mca: there is no setting "btl_tcp_if_inclde"; the nearest is btl_tcp_if_include'
    ]


@pytest.mark.parametrize(
    ("options", "keywords", "message"),
    [
        ("--mca btl self,^tcp", {}, '--mca: "self,^tcp" is no value for btl: ^ goes once'),
        ("", {"env": {"OMPI_MCA_btl_tcp_port_min_v4": "70000"}}, "OMPI_MCA_btl_tcp_port_min_v4: "),
        ("", {"env": {"DUNLIN_STALL_TIME": "1,5"}}, "DUNLIN_STALL_TIME: "),
        ("", {"env": {"OMPI_MCA_rmaps_base_mapping_policy": "nod"}}, 'policy: "nod" is not a part of a host'),
        ("", {"files": {USER_FILE: "\nexplain = maybe"}}, 'mca-params.conf, line 2: "maybe" is no value for explain'),
        ("--tune t", {"files": {"t": "-x A=a -n 2"}}, 't, line 1: expected -x or --mca, and not "-n"'),
        ("--tune t", {"files": {"t": "\n--mca explain maybe"}}, 't, line 2: "maybe" is no value'),
        ("--tune t", {"files": {"t": "-x A=a --mca explain maybe"}}, 't, line 1: --mca: "maybe" is no value'),
        ("--tune t.mca", {"files": {"t.mca": "--tune=t.mca"}}, 'expected -x or --mca, and not "--tune=t.mca"'),
        ("", {"files": {USER_FILE: "btl tcp"}}, "mca-params.conf, line 1: expected NAME = VALUE"),
    ],
)
def test_a_bad_value_names_where_it_was_set(refusal, options, keywords, message):
    assert message in refusal(options, **keywords)


def test_a_setting_gives_the_default_placement_and_an_option_beats_it(hosts):
    variables = {"OMPI_MCA_rmaps_default_mapping_policy": "node"}
    assert hosts("-H a:2,b:2", env=variables) == "a b a b"
    assert hosts("-H a:2,b:2 --map-by slot", env=variables) == "a a b b"
