// Wastes memory in the way that its first argument names. With a second argument, it follows
// massline's advice, and that argument is the advice's target size.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <string>
#include <vector>

struct Order {
    long fields[5];
};

static bool follows;
static size_t target_bytes;
void *volatile kept[200000];

static void growing_vector()
{
    for (int round = 0; round < 20; round++) {
        std::vector<Order> orders;
        orders.reserve(target_bytes / sizeof(Order));
        for (long i = 0; i < 3000; i++)
            orders.push_back({{i}}); // growing_vector
        kept[0] = orders.data();
    }
}

static void growing_string()
{
    std::string text;
    text.reserve(target_bytes);
    for (int i = 0; i < 50000; i++)
        text += "a few words"; // growing_string
    kept[0] = &text[0];
}

static void growing_buffer()
{
    for (int round = 0; round < 10; round++) {
        char *buffer = follows ? (char *)malloc(target_bytes) : nullptr;
        for (size_t size = 1000; size <= 100000; size += 1000) {
            if (!follows)
                buffer = (char *)realloc(buffer, size); // growing_buffer
            kept[0] = memset(buffer + size - 1000, 1, 1000);
        }
        free(buffer);
    }
}

// Nothing here grows, and nothing is wasted.
static void thrifty()
{
    kept[0] = memset(malloc(50000), 1, 50000);
    for (int i = 0; i < 1000; i++)
        kept[0] = realloc(kept[0], 50000 - i / 2);
    for (int i = 0; i < 1000; i++) {
        std::vector<Order> one;
        one.push_back({{i}});
        std::string text;
        text.append(5000, 'x');
        kept[1] = one.data();
        kept[2] = &text[0];
    }
    auto *full = new std::vector<std::vector<long>>(1000);
    for (long i = 0; i < 1000; i++)
        (*full)[i].assign(301, i + 1);
    kept[1] = full;
    kept[2] = nullptr;
}

static void roomy_vectors()
{
    auto *rows = new std::vector<std::vector<long>>(1000);
    for (long i = 0; i < 1000; i++) {
        (*rows)[i].reserve(500); // roomy_vectors
        (*rows)[i].assign(i % 100, i + 1);
        if (follows)
            (*rows)[i].shrink_to_fit();
    }
    kept[0] = rows;
}

static void roomy_strings()
{
    auto *texts = new std::vector<std::string>(1000);
    for (int i = 0; i < 1000; i++) {
        (*texts)[i].reserve(2000); // roomy_strings
        (*texts)[i] += "the text of number " + std::to_string(i);
        if (follows)
            (*texts)[i].shrink_to_fit();
    }
    kept[0] = texts;
}

// Its pages are untouched and its capacity is unused, and those are the same bytes.
static void one_roomy_vector()
{
    auto *numbers = new std::vector<long>;
    numbers->reserve(follows ? 10 : 4 << 20); // one_roomy_vector
    numbers->assign(10, 7);
    kept[0] = numbers;
}

// It ends just after a move, with half of its room yet to fill.
static void just_moved()
{
    auto *orders = new std::vector<Order>;
    for (long i = 0; i < (1 << 16) + 1; i++)
        orders->push_back({{i}});
    kept[0] = orders;
}

// Each has room to spare, and is also just over a class.
static void roomy_and_over()
{
    auto *texts = new std::vector<std::string>(5000);
    for (int i = 0; i < 5000; i++) {
        (*texts)[i].reserve(40);
        (*texts)[i] += std::to_string(i);
    }
    kept[0] = texts;
}

static void copies()
{
    for (int i = 0; i < 10000; i++) {
        char text[200] = "";
        snprintf(text, sizeof text, "%0150d, a secret", i % 10);
        kept[i] = follows && i >= 10 ? kept[i % 10] : strdup(text); // copies
    }
}

static void oversized()
{
    kept[0] = memset(malloc(follows ? 8 << 20 : 64 << 20), 1, 8 << 20); // oversized
}

static void survivors()
{
    enum { COUNT = 100000, SIZE = 200, EVERY = 40 };
    for (int i = 0; follows && i < COUNT; i += EVERY)
        kept[i] = malloc(SIZE);
    for (int i = 0; i < COUNT; i++) {
        if (!kept[i])
            kept[i] = malloc(SIZE); // survivors
        snprintf((char *)kept[i], SIZE, "%d", i);
    }
    for (int i = 0; i < COUNT; i++)
        if (i % EVERY) {
            free(kept[i]);
            kept[i] = nullptr;
        }
}

// Prints what the allocator granted.
static void just_over()
{
    const char *given = getenv("SIZE");
    size_t size = follows || !given ? target_bytes : atoi(given);
    for (int i = 0; i < 20000; i++)
        snprintf((char *)(kept[i] = malloc(size)), size, "%d", i); // just_over
    printf("%zu\n", 20000 * malloc_usable_size(kept[100]));
}

int main(int count, char **arguments)
{
    follows = count > 2;
    target_bytes = follows ? atol(arguments[2]) : 0;
#define WAY(name)                                                                                  \
    if (strcmp(arguments[1], #name) == 0)                                                          \
    name()
    WAY(growing_vector);
    WAY(growing_string);
    WAY(growing_buffer);
    WAY(thrifty);
    WAY(roomy_vectors);
    WAY(roomy_strings);
    WAY(one_roomy_vector);
    WAY(just_moved);
    WAY(roomy_and_over);
    WAY(copies);
    WAY(oversized);
    WAY(survivors);
    WAY(just_over);
}
