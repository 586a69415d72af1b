# shellcheck shell=bash
# Completes mpirun, mpiexec and dunlin. Options, commands and settings come from the programs themselves.

_dunlin_complete() {
    local program=${1/#\~\//$HOME/} current=$2 previous=$3 words=
    case $previous in
    --map-by) words="slot node package numa l3cache core hwthread seq ppr:" ;;
    --bind-to) words="none package numa l3cache core hwthread" ;;
    --rank-by) words="slot node fill span" ;;
    --on-deadlock) words="end wait" ;;
    -H | --host) words=$(compgen -A hostname) ;;
    -x) words=$(compgen -e) ;;
    --mca)
        program=$(realpath "$(command -v "$program")")
        words=$("${program%/*}/dunlin" info --settings | sed -n 's/^## //p')
        ;;
    *)
        local help=()
        if [[ ${program##*/} == dunlin && $COMP_CWORD == 1 || ${program##*/} != dunlin && $current == -* ]]; then
            help=("$program" --help)
        elif [[ ${COMP_WORDS[1]} == doctor && $current == -* ]]; then
            help=("$program" doctor --help)
        elif [[ ${COMP_WORDS[1]} == info ]]; then
            words=--settings
        elif [[ ${COMP_WORDS[1]} == use ]]; then
            words="--undo --conda"
        fi
        ((${#help[@]})) && words=$("${help[@]}" | awk '/^  [^ ]/ { print $1 }')
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _dunlin_complete dunlin {mpirun,mpiexec}{,.dunlin}
