"""From the top of the checkout: spack repo add packaging/spack && spack dev-build dunlin@0.2.0"""

from pathlib import Path

from spack.package import *


class Dunlin(CMakePackage):
    """An MPI 5.0 library and launcher that also runs programs built for Open MPI and MPICH."""

    git = Path(__file__).resolve().parents[4].as_uri()

    license("MIT")
    version("0.2.0", branch="main")

    variant("fortran", default=True, description="Build the Fortran bindings")
    variant("ucx", default=True, description="Use networks through UCX")
    variant("libfabric", default=True, description="Use networks through libfabric")
    variant("pmix", default=True, description="Start under srun --mpi=pmix, and serve PMIx to ranks")

    provides("mpi@:5.0")
    requires("platform=linux")
    generator("ninja")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("cmake@3.20:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.6:", type="build")
    depends_on("elfutils")
    depends_on("hwloc@2.1:")
    depends_on("jansson@2.11:")
    depends_on("libevent@2.1:")
    depends_on("libsodium@1.0.16:")
    depends_on("libfabric@1.9:", when="+libfabric")
    depends_on("pmix@2.2:", when="+pmix")
    depends_on("ucx@1.10:", when="+ucx")

    def cmake_args(self) -> "list[str]":
        # The wrappers run outside Spack's builds too, so they name the real compilers.
        return [
            self.define("Python3_EXECUTABLE", self.spec["python"].command.path),
            self.define("WRAPPER_CC", self.compiler.cc),
            self.define("WRAPPER_CXX", self.compiler.cxx),
            self.define("WRAPPER_FC", self.compiler.fc or ""),
            self.define_from_variant("FORTRAN", "fortran"),
            *(self.define_from_variant(f"WITH_{name.upper()}", name) for name in ("ucx", "libfabric", "pmix")),
        ]

    @property
    def libs(self) -> "LibraryList":
        return find_libraries("libmpi_abi", root=self.prefix.lib)

    def setup_dependent_build_environment(self, env: "EnvironmentModifications", dependent_spec: "Spec") -> None:
        for language in ("CC", "CXX", "FC"):
            compiler = getattr(dependent_spec.package.module, f"spack_{language.lower()}", None)
            if compiler:
                env.set(f"DUNLIN_{language}", compiler)

    def setup_dependent_package(self, module: object, dependent_spec: "Spec") -> None:
        self.spec.mpicc = self.prefix.bin.mpicc
        self.spec.mpicxx = self.prefix.bin.mpicxx
        self.spec.mpifc = self.spec.mpif77 = self.prefix.bin.mpifort
