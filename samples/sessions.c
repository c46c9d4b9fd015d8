/* A server that keeps every session in a table, and loses the reply of each fiftieth. It frees each
 * request, but a session lies between any two of those, so their pages cannot be returned. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REQUESTS = 10000, BUCKETS = 64, REQUEST_BYTES = 2000, REPLY_BYTES = 1000 };

struct session {
    struct session *next;
    char *reply;
};

struct session **sessions;

static void table_new(void)
{
    sessions = calloc(BUCKETS, sizeof(struct session *));
}

static char *read_request(int number)
{
    return memset(malloc(REQUEST_BYTES), number, REQUEST_BYTES);
}

static struct session *session_open(int number)
{
    struct session *session = malloc(sizeof *session);
    *session = (struct session){sessions[number % BUCKETS], NULL};
    return sessions[number % BUCKETS] = session;
}

static void render_reply(struct session *session, const char *request)
{
    session->reply = memcpy(malloc(REPLY_BYTES), request, REPLY_BYTES);
}

int main(void)
{
    static char *requests[REQUESTS];
    long sent = 0;
    FILE *network = fopen("/dev/null", "w");
    table_new();
    for (int i = 0; i < REQUESTS; i++) {
        requests[i] = read_request(i);
        struct session *session = session_open(i);
        for (int tries = i % 50 ? 1 : 2; tries > 0;
             tries--) { /* A retry forgets the first reply. */
            render_reply(session, requests[i]);
            sent += (long)fwrite(session->reply, 1, REPLY_BYTES, network);
        }
    }
    for (int i = 0; i < REQUESTS; i++)
        free(requests[i]);
    fclose(network);
    printf("sent %ld bytes\n", sent);
}
