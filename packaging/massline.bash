# Completion for massline. `make reference` rewrites the marked part from the option tables.
# shellcheck shell=bash

# Sets `commands`, and `options` for the command $1. A choice lists its values after the "=".
_massline_tables()
{
    # BEGIN GENERATED
    commands=(run attach report print diff check export html top snapshot serve recover symbolize)
    case $1 in
    run)
        options=(
            '--massif-out-file=FILE'
            '--time-unit=auto|ms|B|i'
            '--depth=N'
            '--threshold=PERCENT'
            '--detailed-freq=N'
            '--max-snapshots=N'
            '--peak-inaccuracy=PERCENT'
            '--alloc-fn=NAME'
            '--ignore-fn=NAME'
            '--heap=yes|no'
            '--heap-admin=BYTES'
            '--alignment=BYTES'
            '--pages-as-heap=yes|no'
            '--stacks=yes|no'
            '--tool=massif'
            '--quiet'
            '--verbose'
            '--log-file=FILE'
            '--log-fd=N'
            '--trace-children=auto|yes|no'
            '--trace-children-skip=PATTERN,...'
            '--trace-children-skip-by-arg=PATTERN,...'
            '--demangle=yes|no'
            '--show-below-main=yes|no'
            '--read-inline-info=yes|no'
            '--fullpath-after=TEXT'
            '--extra-debuginfo-path=DIR'
            '--show-error-list'
            '--allow-mismatched-debuginfo'
            '--aspace-minaddr'
            '--avg-transtab-entry-size'
            '--child-silent-after-fork'
            '--command-line-only'
            '--core-redzone-size'
            '--debug-dump'
            '--debuginfo-server'
            '--default-suppressions'
            '--dsymutil'
            '--dump-error'
            '--enable-debuginfod'
            '--error-limit'
            '--error-markers'
            '--exit-on-first-error'
            '--fair-sched'
            '--gen-suppressions'
            '--input-fd'
            '--keep-debuginfo'
            '--kernel-variant'
            '--launched-with-multi'
            '--main-stacksize'
            '--max-guard-pages'
            '--max-stackframe'
            '--max-threads'
            '--merge-recursive-frames'
            '--modify-fds'
            '--num-callers'
            '--num-transtab-sectors'
            '--profile-flags'
            '--profile-heap'
            '--profile-interval'
            '--progress-interval'
            '--px-default'
            '--px-file-backed'
            '--read-var-info'
            '--realloc-zero-bytes-frees'
            '--redzone-size'
            '--require-text-symbol'
            '--resync-filter'
            '--run-cxx-freeres'
            '--run-libc-freeres'
            '--sanity-level'
            '--scheduling-quantum'
            '--show-emwarns'
            '--sigill-diagnostics'
            '--sim-hints'
            '--smc-check'
            '--soname-synonyms'
            '--stats'
            '--sym-offsets'
            '--time-stamp'
            '--trace-cfi'
            '--trace-flags'
            '--trace-malloc'
            '--trace-notabove'
            '--trace-notbelow'
            '--trace-redir'
            '--trace-sched'
            '--trace-signals'
            '--trace-symtab'
            '--trace-symtab-patt'
            '--trace-syscalls'
            '--track-fds'
            '--unw-stack-scan-frames'
            '--unw-stack-scan-thresh'
            '--valgrind-stacksize'
            '--vex-guest-chase'
            '--vex-guest-max-insns'
            '--vex-iropt-fold-expr'
            '--vex-iropt-level'
            '--vex-iropt-register-updates'
            '--vex-iropt-unroll-thresh'
            '--vex-iropt-verbosity'
            '--vex-regalloc-version'
            '--vgdb'
            '--vgdb-error'
            '--vgdb-poll'
            '--vgdb-prefix'
            '--vgdb-shadow-registers'
            '--vgdb-stop-at'
            '--wait-for-gdb'
            '--xml'
            '--xml-fd'
            '--xml-file'
            '--xml-socket'
            '--xml-user-comment'
            '--xtree-compress-strings'
            '--xtree-memory'
            '--xtree-memory-file'
            '--json-out-file=FILE'
            '--recording-dir=DIR'
            '--allocator=NAME'
            '--sample=SIZE|yes|no'
            '--leak-check=no|yes|full|summary'
            '--inspect=yes|no'
            '--suppressions=FILE'
            '--error-exitcode=N'
            '--abort-in=REGION'
            '--python=yes|no'
            '--unwinder=fast|libunwind|check'
            '--start-paused'
            '--debug-dir=DIR'
            '--debuginfod'
            '--snapshot-every=DURATION'
            '--snapshot-at=SIZE|PERCENT%'
            '--snapshot-keep=N'
        )
        ;;
    attach)
        options=(
            '--duration=SECONDS'
            '--same-seccomp=yes|no'
            '--massif-out-file=FILE'
            '--time-unit=auto|ms|B|i'
            '--depth=N'
            '--threshold=PERCENT'
            '--detailed-freq=N'
            '--max-snapshots=N'
            '--peak-inaccuracy=PERCENT'
            '--alloc-fn=NAME'
            '--heap=yes|no'
            '--heap-admin=BYTES'
            '--alignment=BYTES'
            '--quiet'
            '--verbose'
            '--log-file=FILE'
            '--log-fd=N'
            '--demangle=yes|no'
            '--show-below-main=yes|no'
            '--read-inline-info=yes|no'
            '--fullpath-after=TEXT'
            '--extra-debuginfo-path=DIR'
            '--show-error-list'
            '--allow-mismatched-debuginfo'
            '--aspace-minaddr'
            '--avg-transtab-entry-size'
            '--child-silent-after-fork'
            '--command-line-only'
            '--core-redzone-size'
            '--debug-dump'
            '--debuginfo-server'
            '--default-suppressions'
            '--dsymutil'
            '--dump-error'
            '--enable-debuginfod'
            '--error-limit'
            '--error-markers'
            '--exit-on-first-error'
            '--fair-sched'
            '--gen-suppressions'
            '--input-fd'
            '--keep-debuginfo'
            '--kernel-variant'
            '--launched-with-multi'
            '--main-stacksize'
            '--max-guard-pages'
            '--max-stackframe'
            '--max-threads'
            '--merge-recursive-frames'
            '--modify-fds'
            '--num-callers'
            '--num-transtab-sectors'
            '--profile-flags'
            '--profile-heap'
            '--profile-interval'
            '--progress-interval'
            '--px-default'
            '--px-file-backed'
            '--read-var-info'
            '--realloc-zero-bytes-frees'
            '--redzone-size'
            '--require-text-symbol'
            '--resync-filter'
            '--run-cxx-freeres'
            '--run-libc-freeres'
            '--sanity-level'
            '--scheduling-quantum'
            '--show-emwarns'
            '--sigill-diagnostics'
            '--sim-hints'
            '--smc-check'
            '--soname-synonyms'
            '--stats'
            '--sym-offsets'
            '--time-stamp'
            '--trace-cfi'
            '--trace-flags'
            '--trace-malloc'
            '--trace-notabove'
            '--trace-notbelow'
            '--trace-redir'
            '--trace-sched'
            '--trace-signals'
            '--trace-symtab'
            '--trace-symtab-patt'
            '--trace-syscalls'
            '--track-fds'
            '--unw-stack-scan-frames'
            '--unw-stack-scan-thresh'
            '--valgrind-stacksize'
            '--vex-guest-chase'
            '--vex-guest-max-insns'
            '--vex-iropt-fold-expr'
            '--vex-iropt-level'
            '--vex-iropt-register-updates'
            '--vex-iropt-unroll-thresh'
            '--vex-iropt-verbosity'
            '--vex-regalloc-version'
            '--vgdb'
            '--vgdb-error'
            '--vgdb-poll'
            '--vgdb-prefix'
            '--vgdb-shadow-registers'
            '--vgdb-stop-at'
            '--wait-for-gdb'
            '--xml'
            '--xml-fd'
            '--xml-file'
            '--xml-socket'
            '--xml-user-comment'
            '--xtree-compress-strings'
            '--xtree-memory'
            '--xtree-memory-file'
            '--json-out-file=FILE'
            '--recording-dir=DIR'
            '--sample=SIZE|yes|no'
            '--abort-in=REGION'
            '--python=yes|no'
            '--unwinder=fast|libunwind|check'
            '--debug-dir=DIR'
            '--debuginfod'
            '--snapshot-every=DURATION'
            '--snapshot-at=SIZE|PERCENT%'
            '--snapshot-keep=N'
        )
        ;;
    report)
        options=(
            '--view=summary|flat|top-down|bottom-up|callers|sizes|snapshots|retainers|savings'
            '--by=function|line|file|library|thread|region|type'
            '--function=NAME'
            '--threshold=PERCENT'
            '--whole-run'
            '--suppressions=FILE'
            '--json'
            '--markdown'
            '--metric=peak|live|allocated|calls|temporary|growth|lost|pinned|mapped|resident|untouched'
            '--snapshot=N'
            '--top=N'
            '--focus=NAME'
            '--hide=NAME'
            '--alloc-fn=NAME'
            '--fold=yes|no'
            '--short-names=yes|no'
        )
        ;;
    print)
        options=(
            '--threshold=PERCENT'
            '--x=N'
            '--y=N'
        )
        ;;
    diff)
        options=(
            '--from=N'
            '--to=N'
            '--by=function|line|file|library|thread|region|type'
            '--json'
            '--markdown'
            '--metric=peak|live|allocated|calls|temporary|growth|lost|pinned|mapped|resident|untouched'
            '--snapshot=N'
            '--top=N'
            '--focus=NAME'
            '--hide=NAME'
            '--alloc-fn=NAME'
            '--fold=yes|no'
            '--short-names=yes|no'
        )
        ;;
    check)
        options=(
            '--max-peak=SIZE'
            '--max-live=SIZE'
            '--max-allocations=N'
            '--max-frees=N'
            '--max-mappings=N'
            '--max-lost=SIZE'
            '--max-rss=SIZE'
            '--max-peak-growth=PERCENT'
            '--max-live-growth=PERCENT'
            '--max-allocations-growth=PERCENT'
            '--max-lost-growth=PERCENT'
            '--max-rss-growth=PERCENT'
            '--whole-run'
            '--baseline=FILE'
            '--suppressions=FILE'
            '--require-clean-exit'
            '--by=function|line|file|library|thread|region|type'
            '--json'
            '--markdown'
            '--top=N'
            '--focus=NAME'
            '--hide=NAME'
            '--alloc-fn=NAME'
            '--fold=yes|no'
            '--short-names=yes|no'
        )
        ;;
    export)
        options=(
            '--format=folded|callgrind|pprof|dot|massif'
            '--output=OUT'
            '--metric=peak|live|allocated|calls|temporary|growth|lost|pinned|mapped|resident|untouched'
            '--snapshot=N'
            '--top=N'
            '--focus=NAME'
            '--hide=NAME'
            '--alloc-fn=NAME'
            '--fold=yes|no'
            '--short-names=yes|no'
        )
        ;;
    html)
        options=(
            '--output=OUT'
            '--baseline=OLD'
            '--whole-run'
            '--metric=peak|live|allocated|calls|temporary|growth|lost|pinned|mapped|resident|untouched'
            '--snapshot=N'
            '--focus=NAME'
            '--hide=NAME'
            '--alloc-fn=NAME'
            '--fold=yes|no'
            '--short-names=yes|no'
        )
        ;;
    top)
        options=(
            '--once'
            '--whole-run'
            '--sort=live|growth|mapped|resident|untouched'
            '--metric=live|growth|mapped|resident|untouched'
            '--debug-dir=DIR'
            '--top=N'
            '--focus=NAME'
            '--hide=NAME'
            '--alloc-fn=NAME'
            '--fold=yes|no'
            '--short-names=yes|no'
        )
        ;;
    snapshot)
        options=(
            '--massif-out-file=FILE'
            '--json-out-file=FILE'
            '--leak-check=no|yes|full|summary'
            '--inspect=yes|no'
            '--suppressions=FILE'
            '--quiet'
            '--snapshot-every=DURATION'
            '--snapshot-at=SIZE|PERCENT%'
            '--snapshot-keep=N'
        )
        ;;
    serve)
        options=(
            '--listen=HOST:PORT'
            '--allow-host=NAME'
            '--top=N'
            '--debug-dir=DIR'
            '--focus=NAME'
            '--hide=NAME'
            '--alloc-fn=NAME'
            '--fold=yes|no'
            '--short-names=yes|no'
        )
        ;;
    recover)
        options=(
            '--massif-out-file=FILE'
            '--json-out-file=FILE'
            '--quiet'
            '--at-exit'
        )
        ;;
    symbolize)
        options=(
            '--output=OUT'
            '--massif-out-file=FILE'
            '--debug-dir=DIR'
            '--debuginfod'
        )
        ;;
    esac
    # END GENERATED
}

_massline_offer()
{
    local candidate
    for candidate; do
        [[ $candidate != "$cur"* ]] || COMPREPLY+=("$candidate")
    done
    [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
}

_massline_value()
{
    local option choices
    for option in "${options[@]}"; do
        case $option in
        "$prev="*'|'*)
            IFS='|' read -ra choices <<<"${option#*=}"
            _massline_offer "${choices[@]}"
            ;;
        "$prev=DIR") _filedir -d ;;
        "$prev=FILE" | "$prev=OUT") _filedir ;;
        esac
    done
}

# Hands over to the program's own completion, once the cursor is at or past its name.
_massline_program()
{
    local index=$1 offset=0 length=0 before
    while ((index < cword)) && [[ ${words[index]} == -* ]]; do
        [[ ${words[index++]} != -- ]] || break
    done
    [[ $index -lt $cword || ${words[cword]} != -* ]] || return 1
    # COMP_WORDS, which the offset counts, is also split at each "=".
    printf -v before %s "${words[@]:0:index}"
    while ((length < ${#before})); do
        ((length += ${#COMP_WORDS[offset]}, offset++))
    done
    _command_offset "$offset"
    return 0
}

_massline()
{
    local cur prev words cword split commands options
    _init_completion -s || return

    local command=${words[1]} first=2
    if [[ $command == -* || $command == */* ]]; then
        command=run
        first=1
    fi
    _massline_tables "$command"

    if [[ $command == run ]] && ((cword >= first)) && _massline_program "$first"; then
        return
    elif [[ $split == true ]]; then
        _massline_value
    elif [[ $cur == -* ]]; then
        _massline_offer "${options[@]/=*/=}" --help --version
    elif ((cword == 1)) || [[ $command == help ]]; then
        _massline_offer "${commands[@]}"
    elif [[ $command == top || $command == snapshot ]]; then
        _pids
    else
        _filedir
    fi
}

complete -F _massline massline
