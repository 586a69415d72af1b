#!/bin/bash
# Runs a compiler with the flags that find Dunlin, or says what those flags are. CMake fills in the language.
self=$(realpath -- "${BASH_SOURCE[0]}")
prefix=${self%/bin/*}
language=@language@

override=@compiler@
for variable in {I_MPI,MPICH,OMPI,DUNLIN}_$language; do
    override=${!variable:-$override}
done
read -ra libraries <<<"@libraries@"
compile_flags=("-I$prefix/include")
link_flags=("-L$prefix/lib" "-Wl,-rpath,$prefix/lib" "-Wl,--enable-new-dtags" "${libraries[@]}")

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

action=exec links=yes has_input=no arguments=()
for argument; do
    case ${argument/#--showme/-showme} in
    -show | --show | -showme | -link[_-]info) action=show ;;
    -compile[_-]info) action=show links=no ;;
    -showme:compile | -show-compile-info) show "${compile_flags[@]}" ;;
    -showme:link | -show-link-info) show "${link_flags[@]}" ;;
    -showme:command) printf '%s\n' "$override" && exit ;;
    -showme:incdirs) show "$prefix/include" ;;
    -showme:libdirs) show "$prefix/lib" ;;
    -showme:libs) show "${libraries[@]#-l}" ;;
    -showme:version) echo "${self##*/}: Dunlin @PROJECT_VERSION@ (MPI 5.0)" && exit ;;
    -showme:*)
        echo "${self##*/}: $argument: --showme takes command, compile, link, incdirs, libdirs, libs or version" >&2
        exit 1
        ;;
    -cc=* | -cxx=* | -fc=* | -f90=* | -f77=*) override=${argument#*=} ;;
    -c | -S | -E | -M | -MM | -fsyntax-only) links=no arguments+=("$argument") ;;
    - | -l* | -Wl,* | [!-]*) has_input=yes arguments+=("$argument") ;;
    *) arguments+=("$argument") ;;
    esac
done

# With nothing to build, as in "mpicc -v", a library on the command line would make the compiler link.
[[ $action == exec && $has_input == no ]] && links=no
[[ $links == no ]] && link_flags=()
read -ra compiler <<<"$override"
$action "${compiler[@]}" "${compile_flags[@]}" "${arguments[@]}" "${link_flags[@]}"
