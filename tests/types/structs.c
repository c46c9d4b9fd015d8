/* Structs that only typed pointers can name, and some that nothing may. With an argument, it then
 * says "ready" and waits for its input to end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct session {
    struct session *next;
    char *reply;
    void *anything;
    union {
        long *numbers;
        double *fractions;
    } either;
};

struct table {
    size_t count;
    struct session **slots;
};

typedef struct {
    float x, y, z;
} point;

struct packet {
    long length;
    char bytes[];
};

struct base {
    long kind;
};

struct derived {
    struct base base;
    long more[7];
};

struct cat {
    long lives[6];
    char *name;
};

struct dog {
    long tricks[6];
    char *name;
};

struct token {
    long kind, start, end;
};

struct token *last_token, *last_note;
struct table *sessions;
point *points;
struct packet *packet;
struct base *base;
struct derived example;
struct cat *cats[30], *disputed_cat;
struct dog *dogs[20], *disputed_dog;

static struct session *open_session(int id)
{
    struct session *session = malloc(sizeof *session);
    *session = (struct session){.reply = malloc(100), .anything = malloc(48)};
    session->either.numbers = malloc(80);
    snprintf(session->reply, 100, "%d", id);
    return session;
}

static void make_sessions(void)
{
    sessions = malloc(sizeof *sessions);
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the slots are pointers. */
    sessions->slots = calloc(100, sizeof *sessions->slots);
    for (int i = 0; i < 1000; i++) {
        struct session *session = open_session(i);
        session->next = sessions->slots[i % 100];
        sessions->slots[i % 100] = session;
    }
}

/* One stack and one size serve both types, and first a third that is freed again. */
static void make_pets(void)
{
    static void *pets[1000];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < (round ? 50 : 1000); i++)
            pets[i] = calloc(1, sizeof(struct cat));
        for (int i = 0; !round && i < 1000; i++)
            free(pets[i]);
    }
    memcpy(cats, pets, sizeof cats);
    memcpy(dogs, pets + 30, sizeof dogs);
    memset(pets, 0, sizeof pets);
}

static void make_disputed(void)
{
    disputed_cat = calloc(1, sizeof *disputed_cat);
    disputed_cat->name = malloc(33);
    disputed_dog = (struct dog *)disputed_cat;
}

static void make_derived(void)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.MallocSizeof): the block outgrows its pointer's type. */
    base = calloc(1, sizeof(struct derived));
}

static struct token *new_token(void)
{
    return calloc(1, sizeof(struct token));
}

static void *new_note(void)
{
    return calloc(1, sizeof(struct token));
}

/* All but the last of each are lost, and only one of the functions says what it makes. */
static void make_lost(void)
{
    for (int i = 0; i < 100; i++) {
        last_token = new_token();
        last_note = new_note();
    }
}

int main(int count, char **arguments)
{
    (void)arguments;
    make_pets();
    make_sessions();
    make_disputed();
    make_derived();
    make_lost();
    points = calloc(500, sizeof *points);
    packet = calloc(1, sizeof *packet + 1001);
    if (count > 1) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    return 0;
}
