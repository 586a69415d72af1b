# shellcheck shell=bash
# The wrappers' check that a link did not mix ABIs. The linker cannot tell, since all ABIs have the same function names.
# wrapper.sh sources this, and has set self, abi, compiler and arguments.
# shellcheck disable=SC2154

declare -A titles=([standard]='the standard ABI' [openmpi]='Open MPI' [mpich]='MPICH or Intel MPI')
declare -A abi_of=([libmpi_abi.so.1]=standard [libmpi.so.40]=openmpi [libmpi.so.12]=mpich [libmpich.so.12]=mpich)

output=a.out folders=() names=() files=() previous=
for argument in "${arguments[@]}"; do
    case $previous in
    -o | -L | -l) argument=$previous$argument ;;
    esac
    case $argument in
    -o?*) output=${argument#-o} ;;
    -L?*) folders+=("${argument#-L}") ;;
    -l?*) names+=("${argument#-l}") ;;
    *.[oa] | *.so | *.so.*) files+=("$argument") ;;
    esac
    previous=$argument
done

# A response file or a linker flag may name another output, or none. A file that this run has not written is left alone.
describe_output() {
    stat -c '%i %z' -- "$output" 2>/dev/null
}
output_before=$(describe_output)

# refuse FILE ITS_ABI
refuse() {
    echo "${self##*/}: $1 was built for ${titles[$2]}, and $output is being linked for ${titles[$abi]}." \
        "One process cannot use both. Compile and link with ${self##*/} --abi=$2, or set DUNLIN_ABI=$2." >&2
    exit 1
}

# After a link that succeeded: a shared library brings the MPI that it was built for.
check_libraries() {
    [[ -f $output && $(describe_output) != "$output_before" ]] || return 0
    local soname path other='' other_path='' paths=()
    while read -r soname _ path; do
        path=${path% (0x*}
        paths+=("$path")
        [[ ${abi_of[$soname]:-$abi} == "$abi" || $other ]] || other=$soname other_path=$path
    done < <(IFS=: && LD_LIBRARY_PATH="${folders[*]}:$LD_LIBRARY_PATH" ldd -- "$output" 2>/dev/null)
    [[ $other ]] || return 0
    rm -f -- "$output"
    for path in "${paths[@]}"; do
        readelf -d "$path" 2>/dev/null | grep -q "(NEEDED).*\[$other]" && refuse "$path" "${abi_of[$other]}"
    done
    refuse "$other_path" "${abi_of[$other]}"
}

# Prints the file that -lNAME stands for.
find_library() {
    local folder file
    for folder in "${folders[@]}"; do
        for file in "$folder/lib$1".{so,a}; do
            [[ -f $file ]] && echo "$file" && return
        done
    done
    for file in "lib$1".{so,a}; do
        file=$("${compiler[@]}" -print-file-name="$file" 2>/dev/null)
        [[ $file == /* ]] && realpath -- "$file" && return
    done
}

# After a link that failed: Open MPI's handles are symbols, which no other ABI defines.
explain_failure() {
    [[ $abi == openmpi ]] && return
    local name file
    for name in "${names[@]}"; do
        files+=("$(find_library "$name")")
    done
    for file in "${files[@]}"; do
        (nm -u "$file"; nm -Du "$file") 2>/dev/null | grep -q ' U ompi_mpi_' && refuse "$file" openmpi
    done
}
