#include "analyzer/serve/http.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <microhttpd.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/base/array.h"
#include "common/system_call.h"

#define LIBRARY_NAME "libmicrohttpd.so.12"
#define LOAD(name) (*(void **)&mhd.name = dlsym(library, "MHD_" #name))
#define SECOND_NS UINT64_C(1000000000)

enum {
    MOST_CONNECTIONS = 128, /* Each has a thread. The library turns any more away. */
    MOST_UNHEARD = 32,      /* Connections that have yet to send their request. */
    MOST_ADMITTED = 16,     /* Requests that await their answer, or are being sent it. */
    REQUEST_BYTES = 32 << 10,
    SECONDS_TO_ASK = 5,
    SECONDS_TO_WAIT = 10,
    SECONDS_TO_RECEIVE = 30,
};

/* No other command needs the library, nor the TLS libraries that it would bring along. */
static struct {
    __typeof__(MHD_start_daemon) *start_daemon;
    __typeof__(MHD_stop_daemon) *stop_daemon;
    __typeof__(MHD_get_connection_info) *get_connection_info;
    __typeof__(MHD_lookup_connection_value) *lookup_connection_value;
    __typeof__(MHD_create_response_from_buffer) *create_response_from_buffer;
    __typeof__(MHD_add_response_header) *add_response_header;
    __typeof__(MHD_queue_response) *queue_response;
    __typeof__(MHD_destroy_response) *destroy_response;
} mhd;

static bool load_library(struct error *error)
{
    void *library = dlopen(LIBRARY_NAME, RTLD_LAZY | RTLD_LOCAL);
    if (library && LOAD(start_daemon) && LOAD(stop_daemon) && LOAD(get_connection_info) &&
        LOAD(lookup_connection_value) && LOAD(create_response_from_buffer) &&
        LOAD(add_response_header) && LOAD(queue_response) && LOAD(destroy_response))
        return true;
    error_set(error, "serve needs " LIBRARY_NAME ": %s", dlerror());
    error->hint = "install libmicrohttpd";
    return false;
}

/* Addresses. */

struct address {
    char host[NI_MAXHOST], port[NI_MAXSERV];
};

/* Takes "host", "host:port", "[::1]" and "[::1]:port". */
static bool split_address(const char *text, struct address *address)
{
    bool has_brackets = *text == '[';
    const char *host = text + has_brackets, *end = host + strcspn(host, has_brackets ? "]" : ":");
    if (has_brackets && *end != ']')
        return false;
    const char *rest = end + has_brackets, *port = rest + (*rest == ':');
    size_t digits = strspn(port, "0123456789");
    if ((*rest && *rest != ':') || port[digits] || digits > 5 ||
        strtol(port, NULL, 10) > UINT16_MAX || (size_t)(end - host) >= sizeof address->host)
        return false;
    snprintf(address->host, sizeof address->host, "%.*s", (int)(end - host), host);
    snprintf(address->port, sizeof address->port, "%s", port);
    return true;
}

bool http_check_address(const char *text, struct error *error)
{
    struct address address;
    return (split_address(text, &address) && *address.port) ||
           error_set(error,
                     "--listen takes HOST:PORT, such as 127.0.0.1:6060 or [::1]:6060, not '%s'",
                     text);
}

enum host_kind { HOST_NAME, HOST_LOOPBACK, HOST_OTHER_NUMBER };

static enum host_kind kind_of_host(const char *host)
{
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, host, &four) == 1)
        return ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET ? HOST_LOOPBACK : HOST_OTHER_NUMBER;
    if (inet_pton(AF_INET6, host, &six) == 1)
        return IN6_IS_ADDR_LOOPBACK(&six) ? HOST_LOOPBACK : HOST_OTHER_NUMBER;
    return strcasecmp(host, "localhost") == 0 ? HOST_LOOPBACK : HOST_NAME;
}

/* Returns the socket, or -1. */
static int start_listening(const struct address *wanted, struct address *bound, struct error *error)
{
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const char *host = *wanted->host ? wanted->host : "127.0.0.1";
    int failure = getaddrinfo(host, wanted->port, &hints, &found);
    if (failure) {
        error_set(error, "cannot listen on '%s': %s", host, gai_strerror(failure));
        return -1;
    }
    struct sockaddr_storage own;
    socklen_t size = sizeof own;
    int file = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (file < 0 || setsockopt(file, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(file, found->ai_addr, found->ai_addrlen) != 0 || listen(file, MOST_CONNECTIONS) != 0 ||
        getsockname(file, (struct sockaddr *)&own, &size) != 0 ||
        getnameinfo((struct sockaddr *)&own, size, bound->host, sizeof bound->host, bound->port,
                    sizeof bound->port, NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
        error_set(error, "cannot listen on port %s of %s: %s", wanted->port, host, strerror(errno));
        error->hint = "--listen=HOST:PORT chooses another; port 0 is any that is free";
        if (file >= 0)
            close(file);
        file = -1;
    }
    freeaddrinfo(found);
    return file;
}

/* Connections. Each carries one request, so its whole life can be given deadlines. */

enum stage { STAGE_UNHEARD, STAGE_ADMITTED, STAGE_CLOSING };

struct connection {
    const struct MHD_Connection *handle;
    int socket;
    enum stage stage;
    uint64_t deadline_ns;
};

struct server {
    const struct http_setup *setup;
    struct address wanted, bound;
    pthread_mutex_t turn;                 /* Held while the setup's functions run. */
    pthread_mutex_t lock;                 /* Guards the connections. A leaf lock. */
    ARRAY(struct connection) connections; /* Oldest first. */
};

static size_t count_at_stage(const struct server *server, enum stage stage)
{
    size_t count = 0;
    for (size_t i = 0; i < server->connections.count; i++)
        count += server->connections.items[i].stage == stage;
    return count;
}

static struct connection *find_connection(const struct server *server,
                                          const struct MHD_Connection *handle)
{
    struct connection *connection = server->connections.items;
    while (connection->handle != handle)
        connection++;
    return connection;
}

/* The oldest of the silent give way to newer ones, so that they cannot keep a scraper out. */
static void hang_up_on_the_slow(struct server *server)
{
    uint64_t now = monotonic_ns();
    size_t unheard = count_at_stage(server, STAGE_UNHEARD);
    for (size_t i = 0; i < server->connections.count; i++) {
        struct connection *connection = &server->connections.items[i];
        bool is_unheard = connection->stage == STAGE_UNHEARD;
        if (now < connection->deadline_ns && !(is_unheard && unheard > MOST_UNHEARD))
            continue;
        shutdown(connection->socket, SHUT_RDWR);
        unheard -= is_unheard;
        connection->deadline_ns = UINT64_MAX;
        connection->stage = is_unheard ? STAGE_CLOSING : connection->stage;
    }
}

/* The library closes a socket only after it has told of that here. */
static void note_connection(void *context, struct MHD_Connection *handle, void **socket_context,
                            enum MHD_ConnectionNotificationCode event)
{
    (void)socket_context;
    struct server *server = context;
    pthread_mutex_lock(&server->lock);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        int socket = mhd.get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        array_push(&server->connections,
                   (struct connection){handle, socket, STAGE_UNHEARD,
                                       monotonic_ns() + SECONDS_TO_ASK * SECOND_NS});
        hang_up_on_the_slow(server);
    } else {
        struct connection *connection = find_connection(server, handle);
        size_t later =
            --server->connections.count - (size_t)(connection - server->connections.items);
        memmove(connection, connection + 1, later * sizeof *connection);
    }
    pthread_mutex_unlock(&server->lock);
}

/* False, leaving it to be closed, if it wants to be admitted and too many are. */
static bool move_to_stage(struct server *server, const struct MHD_Connection *handle,
                          enum stage stage, int seconds)
{
    pthread_mutex_lock(&server->lock);
    struct connection *connection = find_connection(server, handle);
    bool is_refused = stage == STAGE_ADMITTED && connection->stage != STAGE_ADMITTED &&
                      count_at_stage(server, STAGE_ADMITTED) >= MOST_ADMITTED;
    connection->stage = is_refused ? STAGE_CLOSING : stage;
    connection->deadline_ns =
        monotonic_ns() + (uint64_t)(is_refused ? SECONDS_TO_ASK : seconds) * SECOND_NS;
    pthread_mutex_unlock(&server->lock);
    return !is_refused;
}

static void note_completion(void *context, struct MHD_Connection *handle, void **request_context,
                            enum MHD_RequestTerminationCode cause)
{
    (void)request_context, (void)cause;
    move_to_stage(context, handle, STAGE_CLOSING, SECONDS_TO_ASK);
}

/* Requests. */

const char *http_parameter(const struct http_request *request, const char *name)
{
    return mhd.lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

static const char *header_of(const struct http_request *request, const char *name)
{
    return mhd.lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

/* A web page can have its own name lead here, and then read the answers. It cannot do so with a
 * number, which is how scrapers reach a server that listens beyond loopback. */
static bool is_own_host(const struct server *server, const char *header)
{
    struct address address;
    char machine[HOST_NAME_MAX + 1] = "";
    if (!split_address(header, &address) || !*address.host)
        return false;
    const struct option_list *allowed = server->setup->allowed_hosts;
    for (size_t i = 0; i < allowed->count; i++)
        if (strcasecmp(address.host, allowed->items[i]) == 0)
            return true;
    enum host_kind kind = kind_of_host(address.host);
    if (kind == HOST_LOOPBACK || strcasecmp(address.host, server->wanted.host) == 0)
        return true;
    gethostname(machine, sizeof machine - 1);
    return kind_of_host(server->bound.host) != HOST_LOOPBACK &&
           (kind == HOST_OTHER_NUMBER || strcasecmp(address.host, machine) == 0);
}

static enum http_status refuse(struct http_request *request, enum http_status status,
                               const char *cause)
{
    fprintf(request->body, "%s\n", cause);
    return status;
}

static enum http_status judge_and_answer(struct server *server, struct http_request *request,
                                         const char *method)
{
    const char *host = header_of(request, MHD_HTTP_HEADER_HOST);
    const char *length = header_of(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (host && !is_own_host(server, host))
        return refuse(request, HTTP_FORBIDDEN,
                      "this server does not go by that name; see --allow-host");
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return refuse(request, HTTP_METHOD_NOT_ALLOWED, "this server can only be read");
    if ((length && strcmp(length, "0") != 0) ||
        header_of(request, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return refuse(request, HTTP_CONTENT_TOO_LARGE, "a request takes no body");
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += SECONDS_TO_WAIT;
    /* The time that an answer takes to make is not the client's fault, so it has no deadline. */
    if (!move_to_stage(server, request->connection, STAGE_ADMITTED, INT_MAX) ||
        pthread_mutex_timedlock(&server->turn, &limit) != 0)
        return refuse(request, HTTP_UNAVAILABLE, "too many requests are waiting");
    enum http_status status = server->setup->answer(request, server->setup->context);
    pthread_mutex_unlock(&server->turn);
    return status;
}

static enum MHD_Result handle_request(void *context, struct MHD_Connection *connection,
                                      const char *path, const char *method, const char *version,
                                      const char *upload, size_t *upload_size,
                                      void **request_context)
{
    (void)version, (void)upload, (void)request_context;
    struct server *server = context;
    char *body = NULL;
    size_t size = *upload_size = 0;
    struct http_request request = {path, connection, open_memstream(&body, &size), HTTP_PLAIN_TEXT};
    if (!request.body)
        return MHD_NO;
    enum http_status status = judge_and_answer(server, &request, method);
    move_to_stage(server, connection, status == HTTP_OK ? STAGE_ADMITTED : STAGE_CLOSING,
                  status == HTTP_OK ? SECONDS_TO_RECEIVE : SECONDS_TO_ASK);
    struct MHD_Response *response =
        fclose(request.body) == 0
            ? mhd.create_response_from_buffer(size, body, MHD_RESPMEM_MUST_FREE)
            : NULL;
    if (!response) {
        free(body);
        return MHD_NO;
    }
    mhd.add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, request.content_type);
    mhd.add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    mhd.add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    mhd.add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (status == HTTP_METHOD_NOT_ALLOWED)
        mhd.add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = mhd.queue_response(connection, status, response);
    mhd.destroy_response(response);
    return result;
}

static bool tick(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    hang_up_on_the_slow(server);
    pthread_mutex_unlock(&server->lock);
    if (pthread_mutex_trylock(&server->turn) != 0)
        return true;
    bool goes_on = server->setup->tick(server->setup->context);
    pthread_mutex_unlock(&server->turn);
    return goes_on;
}

bool http_serve(const struct http_setup *setup, struct error *error)
{
    struct server server = {
        .setup = setup, .turn = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};
    split_address(setup->listen, &server.wanted);
    int listener = load_library(error) ? start_listening(&server.wanted, &server.bound, error) : -1;
    if (listener < 0)
        return false;
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
    signal(SIGPIPE, SIG_IGN);
    struct MHD_Daemon *daemon = mhd.start_daemon(
        MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL |
            MHD_USE_ITC,
        0, NULL, NULL, handle_request, &server, MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)REQUEST_BYTES, MHD_OPTION_NOTIFY_CONNECTION, note_connection, &server,
        MHD_OPTION_NOTIFY_COMPLETED, note_completion, &server, MHD_OPTION_END);
    if (!daemon)
        return error_set(error, "the HTTP server could not be started: %s", strerror(errno));
    bool is_ipv6 = strchr(server.bound.host, ':');
    notice("serving on http://%s%s%s:%s/", is_ipv6 ? "[" : "", server.bound.host,
           is_ipv6 ? "]" : "", server.bound.port);
    while (sigtimedwait(&endings, NULL, &(struct timespec){.tv_sec = 1}) < 0 && tick(&server))
        continue;
    mhd.stop_daemon(daemon);
    array_free(&server.connections);
    return true;
}
