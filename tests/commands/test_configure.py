"""Configuring names what is missing, and finds optional libraries under CMAKE_PREFIX_PATH."""

import re

import pytest
from harness import ROOT, run


@pytest.fixture
def configure(tmp_path):
    def configure(*flags, **keywords):
        return run("cmake", "-S", ROOT, "-B", tmp_path / "out", "-G", "Ninja", "-DFORTRAN=OFF", *flags, **keywords)

    return configure


def prefix_with_ucx(folder, minor):
    (folder / "include/ucp/api").mkdir(parents=True)
    (folder / "include/ucp/api/ucp_version.h").write_text(f"#define UCP_API_MAJOR  1\n#define UCP_API_MINOR  {minor}\n")
    (folder / "lib").mkdir()
    (folder / "lib/libucp.so").touch()
    return folder


def test_all_missing_libraries_are_named_at_once(configure, tmp_path):
    done = configure(env={"PKG_CONFIG_LIBDIR": str(tmp_path)}, check=False)
    assert done.returncode
    assert re.findall(r"Debian: ([\w-]+)", done.stderr) == [
        "libhwloc-dev",
        "libevent-dev",
        "libjansson-dev",
        "libsodium-dev",
    ]


def test_a_prefix_comes_before_the_system(configure, tmp_path):
    prefix = prefix_with_ucx(tmp_path / "site", 99)
    report = configure(f"-DCMAKE_PREFIX_PATH={prefix}", "-DWITH_LIBFABRIC=OFF").stderr
    assert f"UCX: yes: 1.99, from {prefix}/include\nlibfabric: no: WITH_LIBFABRIC is off\nPMIx: " in report
    commands = run("ninja", "-C", tmp_path / "out", "-t", "commands", "mpi_abi").stdout
    assert f"-isystem {prefix}/include" in commands
    assert f"-rpath,{prefix}/lib" in commands
    assert "-Werror" not in commands


def test_a_library_that_is_asked_for_must_be_new_enough(configure, tmp_path):
    done = configure(f"-DCMAKE_PREFIX_PATH={prefix_with_ucx(tmp_path / 'site', 9)}", "-DWITH_UCX=ON", check=False)
    assert done.returncode
    assert re.search("UCX cannot be used: 1.9 in .* is older than 1.10", " ".join(done.stderr.split()))


def test_info_gives_the_versions_that_pkg_config_does(dunlin):
    info = dunlin("info").stdout
    for title in ("UCX", "libfabric", "PMIx"):
        version = re.match(r"\d+\.\d+", run("pkg-config", "--modversion", title.lower()).stdout)[0]
        assert re.search(rf"(?m)^{title}: +yes: built for {version}, and loads /", info)


@pytest.mark.parametrize("recipe", ["dunlin.spec", "conda/recipe.yaml", "spack/packages/dunlin/package.py"])
def test_the_packages_have_this_version(dunlin, recipe):
    stated = re.search(r'(?im)^ *version[:( "]+([\d.]+)', (ROOT / "packaging" / recipe).read_text())[1]
    assert stated == dunlin("--version").stdout.split()[1]
