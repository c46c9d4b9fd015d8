#include "analyzer/whole_run/resident.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "common/keep_policy.h"

enum { KIB = 1024, MOST_TRIES = 3, LONGEST_ANCESTRY = 64 };

/* One process's faults. It outlasts the member, since a zombie's are yet to reach its parent's. */
struct fault_account {
    pid_t pid, parent_pid;
    struct process_state state; /* As the latest reading began. */
    bool is_gone, is_settled, has_member, has_forked, is_exiting;
    int64_t faults, reaped_faults;                /* As the previous reading began. */
    int64_t rss, file_rss, private_bytes, hwm;    /* At the previous reading, with massline's. */
    int64_t final_hwm;                            /* What it read itself as it exited; or 0. */
    int64_t allowance;                            /* All that it is known to have allocated. */
    int64_t children_faults, children_most_bytes; /* Of those reaped since the previous reading. */
};

struct resident_meter {
    const struct run_plan *plan;
    ARRAY(struct fault_account *) accounts;
    struct fault_account *launcher; /* It reaps the first process. NULL for `top`. */
    int64_t page_bytes;
    int64_t huge_faults, new_huge_faults; /* Of the whole system. */
    int64_t base_bytes;                   /* The most that the previous reading can have meant. */
    int64_t floor_bytes;
};

/* What was added, if all faults were of small pages, and if as many as can be were of huge ones. */
struct growth {
    int64_t small, huge;
};

static int64_t read_huge_faults(void)
{
    char *text = NULL;
    size_t size = 0;
    FILE *file = fopen("/proc/vmstat", "re");
    bool is_read = file && getdelim(&text, &size, '\0', file) > 0;
    int64_t count = is_read ? kernel_text_number(text, "thp_fault_alloc ") : 0;
    if (file)
        fclose(file);
    free(text);
    return larger(count, 0);
}

/* A huge page takes the place of one table of 8-byte entries. */
static int64_t huge_page_bytes(const struct resident_meter *meter)
{
    return meter->page_bytes / 8 * meter->page_bytes;
}

static struct fault_account *open_account(struct resident_meter *meter, pid_t pid, pid_t parent_pid)
{
    struct fault_account *account = xmalloc(sizeof *account);
    *account = (struct fault_account){.pid = pid, .parent_pid = parent_pid, .has_member = true};
    array_push(&meter->accounts, account);
    return account;
}

struct resident_meter *resident_meter_new(const struct run_plan *plan)
{
    struct resident_meter *meter = xmalloc(sizeof *meter);
    *meter = (struct resident_meter){
        .plan = plan, .page_bytes = getpagesize(), .huge_faults = read_huge_faults()};
    if (plan->launched_ns)
        meter->launcher = open_account(meter, (pid_t)plan->launcher_pid, 0);
    return meter;
}

void resident_meter_free(struct resident_meter *meter)
{
    for (size_t i = 0; i < meter->accounts.count; i++)
        free(meter->accounts.items[i]);
    array_free(&meter->accounts);
    free(meter);
}

static void update_account(struct resident_meter *meter, struct enrolled *process)
{
    const struct rec_header *header = process->header;
    if (!process->account) {
        process->account = open_account(meter, process->pid, process->parent_pid);
        process->account->is_gone = process->is_elsewhere;
    }
    struct fault_account *account = process->account;
    /* A process with no recording has stayed below the sizes that would have given it one. */
    account->allowance = !header ? KEEP_POLICY_BYTES + KEEP_POLICY_MAPPED_BYTES
                                 : sane_bytes(keep_policy_added_bytes(header)) +
                                       sane_bytes(header->mappings.added_bytes) +
                                       sane_bytes(header->inherited_bytes) + KEEP_POLICY_BYTES;
    account->is_exiting = header && header->exit.time_ns;
    if (!header)
        return;
    int64_t peak = sane_bytes((int64_t)header->peak_rss);
    if (account->is_exiting && peak > 0)
        account->final_hwm = peak + sane_bytes((int64_t)header->latest.own_rss);
    /* Other programs may share its pages of files, but all the rest were the run's at one time. */
    meter->floor_bytes =
        larger(meter->floor_bytes, peak - sane_bytes((int64_t)header->latest.rss_file) -
                                       sane_bytes((int64_t)header->own_file));
}

void resident_note_departure(struct resident_meter *meter, struct enrolled *process)
{
    update_account(meter, process);
    process->account->has_member = false;
}

/* False if one was reaped meanwhile: its faults may then be in two accounts, or in none. */
static bool read_accounts(struct resident_meter *meter)
{
    bool is_whole = true;
    for (size_t i = 0; i < meter->accounts.count; i++) {
        struct fault_account *account = meter->accounts.items[i];
        struct process_state state;
        if (account->is_gone)
            continue;
        account->is_gone =
            !process_read_totals(account->pid, &state) || state.letter == 'X' ||
            (account->state.letter && state.start_ticks != account->state.start_ticks);
        is_whole &= !account->is_gone;
        if (!account->is_gone) {
            account->state = state;
            account->parent_pid = state.parent_pid;
        }
    }
    for (size_t i = 0; is_whole && i < meter->accounts.count; i++)
        is_whole = meter->accounts.items[i]->is_gone ||
                   kill(meter->accounts.items[i]->pid, 0) == 0 || errno != ESRCH;
    return is_whole;
}

void resident_count_faults(struct resident_meter *meter, struct run_members *members)
{
    struct enrolled *processes = members->processes.items;
    for (size_t i = 0; i < members->processes.count; i++)
        if (!processes[i].is_elsewhere)
            update_account(meter, &processes[i]);
    for (int tries = 0; tries < MOST_TRIES && !read_accounts(meter); tries++)
        continue;
    for (size_t i = 0; i < members->processes.count; i++) {
        if (processes[i].is_elsewhere)
            continue;
        processes[i].state = processes[i].account->state;
        processes[i].state.has_ended |= processes[i].account->is_gone;
    }
}

static struct growth growth_by(const struct resident_meter *meter, int64_t faults, int64_t most)
{
    int64_t small = sane_bytes(sane_bytes(faults) * meter->page_bytes);
    int64_t huge = smaller(sane_bytes(faults), meter->new_huge_faults) * huge_page_bytes(meter);
    return (struct growth){smaller(small, most), smaller(small + huge, most)};
}

static void add_growth(struct growth *sum, struct growth more)
{
    sum->small += more.small;
    sum->huge += more.huge;
}

/* Pages that were its alone are in the base already, unless a new child has kept a copy of them. */
static int64_t room_below(const struct fault_account *account, int64_t hwm)
{
    return larger(hwm - (account->has_forked ? 0 : account->private_bytes), 0);
}

/* For a process whose last faults cannot be told. */
static int64_t most_added_by(const struct fault_account *account)
{
    return account->final_hwm ? room_below(account, account->final_hwm) : account->allowance;
}

/* The nearest of its ancestors that is still there; or NULL. */
static struct fault_account *reaper_of(const struct resident_meter *meter,
                                       const struct id_map *by_pid,
                                       const struct fault_account *account)
{
    for (int steps = 0; steps < LONGEST_ANCESTRY; steps++) {
        uint32_t index = id_map_get(by_pid, (uint64_t)account->parent_pid);
        if (index == NO_ID)
            break;
        if (!meter->accounts.items[index]->is_gone)
            return meter->accounts.items[index];
        account = meter->accounts.items[index];
    }
    return NULL;
}

/* Hands the faults that are known of each process that has gone to its reaper. Returns what may
 * have been added by those whose faults reach nobody: orphans, and children that are ignored. */
static int64_t settle_the_gone(struct resident_meter *meter)
{
    struct id_map by_pid = {0};
    for (uint32_t i = (uint32_t)meter->accounts.count; i-- > 0;)
        if (!meter->accounts.items[i]->is_settled)
            id_map_intern(&by_pid, (uint64_t)meter->accounts.items[i]->pid, i);
    int64_t unreaped_bytes = 0;
    for (size_t i = 0; i < meter->accounts.count; i++) {
        struct fault_account *account = meter->accounts.items[i];
        struct fault_account *reaper = reaper_of(meter, &by_pid, account);
        if (reaper && !account->faults && !account->state.has_called_exec && !account->is_settled)
            reaper->has_forked = true;
        if (!account->is_gone || account->is_settled)
            continue;
        int64_t known = account->faults + account->reaped_faults;
        account->is_settled = true;
        if (reaper && reaper->state.reaped_faults - reaper->reaped_faults >=
                          larger(reaper->children_faults + known, 1)) {
            reaper->children_faults += known;
            reaper->children_most_bytes += most_added_by(account);
            reaper->is_exiting |= account->is_exiting;
        } else {
            unreaped_bytes += most_added_by(account);
        }
    }
    id_map_free(&by_pid);
    return unreaped_bytes;
}

/* Of the children that it has reaped, and of zombies, which have no status to read. */
static struct growth growth_of_the_ended(const struct resident_meter *meter,
                                         const struct fault_account *account)
{
    /* The leak check's own processes are reaped as children too. */
    bool has_inspection = meter->plan->options.inspect && account->is_exiting;
    struct growth growth = growth_by(
        meter, account->state.reaped_faults - account->reaped_faults - account->children_faults,
        has_inspection ? account->children_most_bytes : INT64_MAX);
    if (account->state.has_ended)
        add_growth(&growth, growth_by(meter, account->state.faults - account->faults,
                                      account->final_hwm ? most_added_by(account) : INT64_MAX));
    return growth;
}

static void close_interval(struct resident_meter *meter)
{
    size_t kept = 0;
    for (size_t i = 0; i < meter->accounts.count; i++) {
        struct fault_account *account = meter->accounts.items[i];
        account->faults = account->state.faults;
        account->reaped_faults = account->state.reaped_faults;
        account->children_faults = account->children_most_bytes = 0;
        account->has_forked = account->is_exiting = false;
        if (account->is_settled && !account->has_member)
            free(account);
        else
            meter->accounts.items[kept++] = account;
    }
    meter->accounts.count = kept;
}

/* One pass over the processes. They are read in turn, while they run. */
struct pass {
    struct resident_total total;
    struct growth growth;
    int64_t moved_bytes;           /* Added during the pass. */
    int64_t upsets;                /* Processes that came or went, and so moved the shares. */
    int64_t largest_share;         /* The most that any process has of shared pages. */
    int64_t most_shared_to_others; /* The most of any process's pages that count for others. */
};

/* Returns what massline itself adds, which is taken to be shared as the rest of its kind is. */
static int64_t own_share(const struct rec_header *header, const struct shared_memory *memory)
{
    if (!header || header->exec != REC_NO_EXEC)
        return 0;
    double bytes = (double)sane_bytes((int64_t)header->own_anonymous) * memory->anonymous_share +
                   (double)sane_bytes((int64_t)header->own_file) * memory->file_share;
    return smaller((int64_t)bytes, memory->bytes);
}

static int64_t status_bytes(const char *status, const char *key)
{
    return larger(kernel_text_number(status, key), 0) * KIB;
}

/* While a process is alone, its RSS will do, and its page tables are left alone. */
static void read_process(const struct resident_meter *meter, struct enrolled *process,
                         bool is_alone, struct pass *pass)
{
    struct fault_account *account = process->account;
    struct shared_memory memory = {0};
    /* What it has faulted in by now is in this reading, and must not count again in the next. */
    struct process_state before;
    if (!is_alone && process_read_totals(process->pid, &before))
        account->state.faults = before.faults;
    bool is_read = is_alone || process_read_pss(process->pid, &process->state, &memory);
    char *status = proc_text(proc_living_thread(process->pid), "status");
    int64_t rss = status_bytes(status, "VmRSS:"), hwm = status_bytes(status, "VmHWM:");
    int64_t file_rss = status_bytes(status, "RssFile:") + status_bytes(status, "RssShmem:");
    free(status);
    if (is_alone)
        memory = (struct shared_memory){rss, 1, 1, rss - file_rss};
    struct process_state after = process->state;
    bool has_stayed = process_read_totals(process->pid, &after) && is_read && hwm > 0 &&
                      after.has_called_exec == process->state.has_called_exec;
    int64_t most = has_stayed           ? room_below(account, hwm)
                   : account->final_hwm ? most_added_by(account)
                                        : INT64_MAX;
    /* The peak starts again at an exec. */
    struct growth growth = growth_by(meter, after.faults - account->faults,
                                     hwm && hwm < account->hwm ? INT64_MAX : most);
    /* One fault can map many pages of a file. */
    int64_t seen =
        larger(file_rss - account->file_rss, hwm > account->hwm ? hwm - account->rss : 0);
    seen = account->hwm ? seen : 0;
    add_growth(&pass->growth,
               (struct growth){larger(growth.small, seen), larger(growth.huge, seen)});
    pass->moved_bytes += growth_by(meter, after.faults - process->state.faults, most).small;
    pass->upsets += !has_stayed || memory.bytes == 0;
    if (has_stayed) {
        account->rss = rss;
        account->hwm = hwm;
        account->file_rss = file_rss;
    }
    account->private_bytes = memory.private_bytes;
    pass->largest_share = larger(pass->largest_share, memory.bytes - memory.private_bytes);
    pass->most_shared_to_others = larger(pass->most_shared_to_others, rss - memory.bytes);
    /* A leak check gives the process copies of the pages that it shares. Without one, it would have
     * ended by now. */
    if (meter->plan->options.inspect && process->header && process->header->exit.time_ns) {
        pass->upsets++;
        account->private_bytes = account->final_hwm = hwm;
        return;
    }
    int64_t own = own_share(process->header, &memory);
    process->reading.resident_bytes = memory.bytes - own;
    pass->total.bytes += memory.bytes - own;
    pass->total.own_bytes += own;
}

struct resident_total resident_read(struct resident_meter *meter, struct run_members *members)
{
    int64_t huge_faults = read_huge_faults();
    meter->new_huge_faults = larger(huge_faults - meter->huge_faults, 0);
    meter->huge_faults = huge_faults;
    int64_t unreaped_bytes = settle_the_gone(meter);
    struct pass pass = {.growth = {unreaped_bytes, unreaped_bytes}};
    for (size_t i = 0; i < meter->accounts.count; i++)
        if (!meter->accounts.items[i]->is_gone)
            add_growth(&pass.growth, growth_of_the_ended(meter, meter->accounts.items[i]));
    size_t count = members->processes.count;
    for (size_t i = 0; i < count; i++) {
        struct enrolled *process = &members->processes.items[i];
        process->reading.resident_bytes = 0;
        if (process->is_elsewhere || process->state.has_ended)
            continue;
        read_process(meter, process, count == 1, &pass);
        members_read_title(members, process);
    }
    close_interval(meter);
    if (count > 1)
        members_extend(members);
    pass.upsets += (int64_t)(members->processes.count - count);

    /* Each process that was missed had about as large a share as any that was read. */
    int64_t doubt = smaller(pass.upsets * pass.largest_share, pass.most_shared_to_others);
    struct resident_total total = pass.total;
    total.growth_bytes = smaller(pass.growth.huge, pass.growth.small + meter->new_huge_faults *
                                                                           huge_page_bytes(meter));
    total.ceiling_bytes = larger(meter->base_bytes + total.growth_bytes, total.bytes);
    int64_t unsure = count == 1 ? pass.largest_share : doubt + pass.moved_bytes;
    total.floor_bytes = larger(meter->floor_bytes, total.bytes - unsure);
    meter->base_bytes = smaller(total.bytes + doubt, total.ceiling_bytes);
    return total;
}
