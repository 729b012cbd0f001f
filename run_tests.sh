#!/usr/bin/env bash
# Runs tests/test_01 to test_30 under dlwatch and scores its verdicts. Fails unless all are right.
# Usage: [DLWATCH=path] ./run_tests.sh [DLWATCH_OPTION]...
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
report=$scratch/report.txt findings=$scratch/findings.jsonl output=$scratch/output.txt
readonly limit=20 finding_status=66

quiet_make() {
    MAKEFLAGS='' make --silent --no-print-directory -j "$(nproc)" "$@"
}

# In a checkout that this user cannot write to, whatever is out of date is built in $scratch.
build() {
    programs=$root/tests
    [[ -w $programs ]] || quiet_make -q -C "$root/tests" || programs=$scratch
    quiet_make -C "$root/tests" OUT="${programs/#"$root/tests"/.}"

    dlwatch=${DLWATCH:-}
    if [[ -z $dlwatch ]]; then
        local folder=build
        dlwatch=$root/build/dlwatch
        if [[ ! -w $root ]] && ! quiet_make -q -C "$root"; then
            folder=$scratch/build dlwatch=$scratch/build/dlwatch
        fi
        quiet_make -C "$root" BUILD="$folder"
    fi
    if ! command -v "$dlwatch" >/dev/null; then
        echo "run_tests.sh: cannot run $dlwatch" >&2
        exit 2
    fi
}

header_field() {
    sed -n "s/^ \* $1: //p" "$2"
}

found() {
    grep -Eq "\"kind\": ?\"$1\"" "$findings"
}

# A detection needs both a finding and its status, and a clean run needs status 0 and no finding.
verdict() {
    local status=$1
    if ((status == finding_status)) && found deadlock; then
        echo "deadlock detected"
    elif ((status == finding_status)) && found potential-deadlock; then
        echo "potential deadlock detected"
    elif ((status == 0)) && [[ ! -s $findings ]]; then
        echo "no deadlock detected"
    else
        echo "no verdict (status $status)"
    fi
}

unnamed() {
    local name
    for name in $(header_field "Report names" "$1"); do
        grep -Ev '^ +[0-9]+ \| ' "$report" | grep -w -- "$name" >/dev/null || printf ' %s' "$name"
    done
}

# Prints TP, TN, FP, FN, or ERROR for a safe program whose run failed.
classify() {
    case $1/$2 in
    "no deadlock detected/no deadlock detected") echo TN ;;
    "no deadlock detected/"*"deadlock detected") echo FP ;;
    "no deadlock detected/"*) echo ERROR ;;
    "$1/$1" | "potential deadlock detected/deadlock detected") echo TP ;;
    *) echo FN ;;
    esac
}

run_one() {
    local source=$1 name expected got missing class status=0
    shift
    name=$(basename "$source" .c)
    expected=$(header_field Expected "$source")
    : >"$report" 2>"$findings"
    timeout --foreground --signal=KILL $((2 * limit)) \
        "$dlwatch" --timeout "$limit" "$@" --output "$report" --json "$findings" \
        -- "$programs/$name" </dev/null >"$output" 2>&1 || status=$?
    got=$(verdict "$status")
    missing=$(unnamed "$source")
    [[ $got == no\ * || -z $missing ]] || got+=", but the report omits$missing"
    class=$(classify "$expected" "$got")
    count[$class]=$((count[$class] + 1))
    printf '%-9s%-7s%-30s%s\n' "$name" "$class" "$expected" "$got"
    [[ $class == T? ]] || sed 's/^/    | /' "$output" "$report"
}

percent() {
    if (($2 == 0)); then
        echo n/a
    else
        printf '%d.%d%%\n' $((100 * $1 / $2)) $((1000 * $1 / $2 % 10))
    fi
}

summarize() {
    local tp=${count[TP]} tn=${count[TN]} fp=${count[FP]} fn=${count[FN]} errors=${count[ERROR]}
    local total=$((tp + tn + fp + fn + errors))
    printf '\nConfusion matrix\n'
    printf '%-18s%-22s%s\n' "" "Detected" "Not detected" \
        "Deadlock" "$tp true positives" "$fn false negatives" \
        "No deadlock" "$fp false positives" "$tn true negatives"
    ((errors == 0)) || echo "$errors safe programs did not run cleanly"
    printf '\nAccuracy:  %s\nPrecision: %s\nRecall:    %s\n\n' "$(percent $((tp + tn)) "$total")" \
        "$(percent "$tp" $((tp + fp)))" "$(percent "$tp" $((tp + fn)))"
    echo "$((tp + tn)) passed, $((total - tp - tn)) failed"
    ((tp + tn == total))
}

declare -A count=([TP]=0 [TN]=0 [FP]=0 [FN]=0 [ERROR]=0)
build
printf '%-9s%-7s%-30s%s\n' Test Score Expected Result
for source in "$root"/tests/test_[0-9][0-9].c; do
    run_one "$source" "$@"
done
summarize
