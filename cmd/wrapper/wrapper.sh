#!/bin/bash
# Runs a compiler with the flags that find Dunlin, or says what those flags are. CMake fills in the language.
self=$(realpath -- "${BASH_SOURCE[0]}")
prefix=${self%/bin/*}
language=@language@

override=@compiler@
for variable in {I_MPI,MPICH,OMPI,DUNLIN}_$language; do
    override=${!variable:-$override}
done

abi=${DUNLIN_ABI:-standard} asker=DUNLIN_ABI
for argument; do
    [[ $argument == --abi || $argument == --abi=* ]] && abi=${argument:6} asker=--abi
done
abi=${abi,,}
case $abi in
standard) home=$prefix runpath=$prefix/lib ;;
openmpi | mpich) home=$prefix/lib/dunlin/$abi runpath=$prefix/lib/dunlin ;;
*)
    echo "${self##*/}: $asker is '$abi', and should be $asker=standard, $asker=openmpi or $asker=mpich" >&2
    exit 1
    ;;
esac
declare -A libraries_of=([standard]="@standard_libraries@" [openmpi]="@openmpi_libraries@" [mpich]="@mpich_libraries@")
read -ra libraries <<<"${libraries_of[$abi]}"
[[ ${0##*/} == osh* || ${0##*/} == shmem* ]] && libraries=(-loshmem "${libraries[@]}")
compile_flags=("-I$home/include")

# The library learns from the flags that gfortran records whether they changed any kinds. CMake calls gfortran f95.
# Other compilers record none, and link-time optimisation drops them.
if [[ $language == FC ]]; then
    [[ " $*" =~ .*\ -(fc|f90|f77)=([^ ]+) ]] && override=${BASH_REMATCH[2]}
    if [[ $override =~ gfortran|f(77|95)$ && " $*" != *" -flto"* ]]; then
        compile_flags+=(-frecord-gcc-switches)
    elif [[ " $*" =~ \ (-f(default-(integer|real)|integer-4|real-[48])-[^ ]+) && $DUNLIN_FORTRAN_CHECK_FLAGS != 0 ]]; then
        echo "${self##*/}: ${BASH_REMATCH[1]} changes the size of types but not of their MPI datatypes." \
            "If the program allows for that, set DUNLIN_FORTRAN_CHECK_FLAGS=0" >&2
        exit 1
    fi
fi

# These come before the user's flags, which may name the folders of another MPI.
search_flags=("-L$home/lib" "-Wl,-rpath,$runpath" "-Wl,--enable-new-dtags")
link_flags=("${libraries[@]}")
[[ $abi == standard ]] || link_flags+=("-Wl,--push-state,--no-as-needed,$home/lib/sonames.ld,--pop-state")

# conda's linker looks only in its own sysroot, and would miss what Dunlin's libraries need from the system.
[[ $abi != standard || $CONDA_PREFIX ]] && link_flags+=("-Wl,--allow-shlib-undefined")

# Build systems read double quotes after the flag, and no other kind of quoting.
show() {
    local word special words=()
    for word; do
        if [[ $word == *[^[:alnum:]_/.,:=+@%-]* ]]; then
            [[ $word =~ ^(-I|-L|-Wl,)?(.*)$ ]]
            word=${BASH_REMATCH[2]}
            for special in "\\" '"' '$' '`'; do
                word=${word//"$special"/"\\$special"}
            done
            word=${BASH_REMATCH[1]}\"$word\"
        fi
        words+=("$word")
    done
    printf '%s\n' "${words[*]}"
    exit
}

action=run links=yes has_input=no arguments=()
for argument; do
    case ${argument/#--showme/-showme} in
    -show | --show | -showme | -link[_-]info) action=show ;;
    -compile[_-]info) action=show links=no ;;
    -showme:compile | -show-compile-info) show "${compile_flags[@]}" ;;
    -showme:link | -show-link-info) show "${search_flags[@]}" "${link_flags[@]}" ;;
    -showme:command) printf '%s\n' "$override" && exit ;;
    -showme:incdirs) show "$home/include" ;;
    -showme:libdirs) show "$home/lib" ;;
    -showme:libs) show "${libraries[@]#-l}" ;;
    -showme:version) echo "${self##*/}: Dunlin @PROJECT_VERSION@ (MPI 5.0)" && exit ;;
    -showme:*)
        echo "${self##*/}: $argument: --showme takes command, compile, link, incdirs, libdirs, libs or version" >&2
        exit 1
        ;;
    --abi=*) ;;
    -lmpi | -lmpich) has_input=yes ;; # a Makefile's way to ask for MPI, which would find the system's
    -cc=* | -cxx=* | -fc=* | -f90=* | -f77=*) override=${argument#*=} ;;
    -c | -S | -E | -M | -MM | -fsyntax-only) links=no arguments+=("$argument") ;;
    - | -l* | -Wl,* | [!-]*) has_input=yes arguments+=("$argument") ;;
    *) arguments+=("$argument") ;;
    esac
done

# With nothing to build, as in "mpicc -v", a library on the command line would make the compiler link.
[[ $action == run && $has_input == no ]] && links=no
[[ $links == no ]] && search_flags=() link_flags=()
read -ra compiler <<<"$override"
command=("${compiler[@]}" "${compile_flags[@]}" "${search_flags[@]}" "${arguments[@]}" "${link_flags[@]}")
[[ $action == show ]] && show "${command[@]}"
[[ $links == no ]] && exec "${command[@]}"

# shellcheck source=/dev/null
. "$prefix/lib/dunlin/check-link.sh"
"${command[@]}" || {
    status=$?
    explain_failure
    exit $status
}
check_libraries
