# `make rpm` builds this. To leave a library out, give rpmbuild --without ucx, libfabric or pmix.
%bcond_without ucx
%bcond_without libfabric
%bcond_without pmix

%global home /opt/dunlin

# The libraries with Open MPI's and MPICH's names are private, and must not satisfy another package's needs.
%global __provides_exclude_from ^%{home}/lib/dunlin/
%global __requires_exclude ^lib(mpi|oshmem|shmem_)

# Dunlin is not tested with link-time optimisation.
%global _lto_cflags %{nil}

Name:           dunlin
Version:        0.2.0
Release:        1%{?dist}
Summary:        MPI 5.0 library and launcher
License:        MIT
Source0:        dunlin-%{version}.tar.gz

BuildRequires:  gcc gcc-gfortran cmake >= 3.20 ninja-build pkgconfig python3
BuildRequires:  hwloc-devel >= 2.1 libevent-devel jansson-devel libsodium-devel elfutils-devel
%{?with_ucx:BuildRequires: ucx-devel >= 1.10}
%{?with_libfabric:BuildRequires: libfabric-devel >= 1.9}
%{?with_pmix:BuildRequires: pmix-devel >= 2.2}
Recommends:     gcc openssh-clients elfutils-libs
Suggests:       gcc-c++ gcc-gfortran ucx libfabric pmix environment-modules

%description
Dunlin runs programs that were built for Open MPI, MPICH or the standard ABI,
from the command lines and hostfiles that their users already have.

Run mpirun.dunlin and mpicc.dunlin, or `module load dunlin`.

%prep
%setup -q

%build
export CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}"
cmake -B build -G Ninja -DCMAKE_INSTALL_PREFIX=%{home} \
    -DWITH_UCX=%{with ucx} -DWITH_LIBFABRIC=%{with libfabric} -DWITH_PMIX=%{with pmix}
cmake --build build %{?_smp_mflags}

%install
DESTDIR=%{buildroot} cmake --install build
packaging/add-links.sh %{buildroot} %{home} %{_prefix}
mkdir -p %{buildroot}%{_datadir}/modulefiles/dunlin
ln -s %{home}/share/modulefiles/dunlin/%{version} %{buildroot}%{_datadir}/modulefiles/dunlin/

# Man pages exist only where lowdown is installed.
find %{buildroot}%{_datadir} -path '*/man/man?/*' -printf '%{_datadir}/%%P\n' >pages
echo %{home} >>pages

%files -f pages
%license LICENSE
%{_bindir}/*
%{_datadir}/bash-completion/completions/*
%{_datadir}/doc/dunlin
%{_datadir}/modulefiles/dunlin
%{_datadir}/pkgconfig/*
