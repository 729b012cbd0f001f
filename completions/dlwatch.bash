# bash completion for dlwatch. It uses the bash-completion package's helpers.

_dlwatch_words() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# Completes the last item of a list with commas.
_dlwatch_list() {
    local last=${cur##*,}
    mapfile -t COMPREPLY < <(compgen -P "${cur%"$last"}" -W "$1" -- "$last")
}

# Sets `operand` to the index of the first word that is not an option or its value, if any,
# and `mode` to what that word is.
_dlwatch_scan() {
    local i word
    for ((i = 1; i <= cword; i++)); do
        word=${words[i]}
        case $word in
        -p* | --pid | --pid=*) mode=pid ;;
        --core | --core=*) mode=core ;;
        esac
        if [[ $word != -* ]]; then
            operand=$i
            return
        elif [[ $word == -- ]] && ((i < cword)); then
            operand=$((i + 1))
            return
        elif [[ " $valued " == *" $word "* || $word =~ ^-[vq]+[pto]$ ]]; then
            ((i += 1))
        fi
    done
}

# _command_offset counts in COMP_WORDS, where "--probe=fast" is three words.
_dlwatch_command() {
    local before offset=0 IFS=''
    before=${words[*]:0:operand}
    while [[ -n $before ]] && ((offset < COMP_CWORD)); do
        before=${before:${#COMP_WORDS[offset]}}
        ((offset += 1))
    done
    IFS=$' \t\n'
    _command_offset "$offset"
}

_dlwatch() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split operand='' mode=command
    local valued='-p --pid --core -t --timeout --stall --on-deadlock --error-exitcode --probe'
    valued+=' --cycles --race --suppressions -o --output --json --sarif --dot --debug-dir --color'
    valued+=' --max-memory --folded --sysroot --fail-on --lock --baseline --report-dir'
    local plain='--watch --halt-on-error --second-stack --provoke --all -v --verbose -q --quiet'
    plain+=' --classes --contention -h --help -V --version'
    _init_completion -s || return

    _dlwatch_scan
    if [[ -n $operand && $mode == command ]]; then
        _dlwatch_command
        return
    fi
    case $prev in
    --on-deadlock) _dlwatch_words 'kill kill-process abort stop continue' ;;
    --fail-on) _dlwatch_list 'deadlock potential-deadlock data-race stall none' ;;
    --probe) _dlwatch_words 'auto trap fast none' ;;
    --cycles) _dlwatch_words 'none concurrent unguarded all' ;;
    --color) _dlwatch_words 'auto always never' ;;
    -p | --pid) _dlwatch_words "$(cd /proc && echo [0-9]*)" ;;
    --core | --suppressions | --baseline | -o | --output | --json | --sarif | --dot | --folded) _filedir ;;
    --debug-dir | --report-dir | --sysroot) _filedir -d ;;
    -t | --timeout | --stall | --error-exitcode | --max-memory | --race | --lock) ;;
    *)
        if [[ $prev == --contention && $split == true ]]; then
            return
        elif [[ $mode == core && $cur != -* ]]; then
            _filedir
        else
            _dlwatch_words "$valued $plain"
        fi
        ;;
    esac
}

complete -F _dlwatch dlwatch
