// The yardstick: a relay that parses, limits and counts nothing, so its cost is the kernel's share.
// It copies small reads, and splices bulk through a 1 MiB pipe.
//
// Usage: bare PORT BACKEND_IPV4 BACKEND_PORT

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { MAX_FD = 1 << 16, PIPE_SIZE = 1 << 20, BULK = 32 << 10 };

// A socket, and what was read from it for its peer.
static struct side {
    int peer, pipe[2];
    bool open, readable, hung_up, finished, bulk, has_pipe;
    char *rest;
    ssize_t rest_at, held;
} sides[MAX_FD];

static char scratch[64 << 10];
static int poller;

static void must(bool ok, const char *what) {
    if (!ok) {
        perror(what);
        exit(1);
    }
}

static void watch(int fd, int peer) {
    must(fd >= 0 && fd < MAX_FD, "socket");
    sides[fd] = (struct side){.peer = peer, .open = true};
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.fd = fd}};
    must(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == 0, "epoll_ctl");
}

static void drop(int fd) {
    struct side *side = &sides[fd];
    if (side->has_pipe) close(side->pipe[0]), close(side->pipe[1]);
    free(side->rest);
    side->open = false;
    close(fd);
}

static ssize_t deliver(struct side *from) {
    ssize_t sent = from->rest
        ? send(from->peer, from->rest + from->rest_at, from->held, 0)
        : splice(from->pipe[0], NULL, from->peer, NULL, from->held, SPLICE_F_NONBLOCK);
    if (sent > 0) from->rest_at += sent, from->held -= sent;
    if (from->held == 0) free(from->rest), from->rest = NULL;
    return sent;
}

static ssize_t splice_in(int fd, struct side *from) {
    if (!from->has_pipe) {
        must(pipe2(from->pipe, O_NONBLOCK) == 0, "pipe");
        must(fcntl(from->pipe[1], F_SETPIPE_SZ, PIPE_SIZE) > 0, "F_SETPIPE_SZ");
        from->has_pipe = true;
    }
    ssize_t got = splice(fd, NULL, from->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
    if (got > 0) from->held = got;
    return got;
}

static ssize_t copy(int fd, struct side *from) {
    ssize_t got = recv(fd, scratch, sizeof scratch, 0);
    if (got <= 0) return got;
    from->bulk = got >= BULK;
    from->readable = got == sizeof scratch || from->hung_up;
    ssize_t sent = send(from->peer, scratch, got, 0);
    if (sent < 0) sent = 0;
    if (sent < got) {
        from->held = got - sent, from->rest_at = 0;
        from->rest = memcpy(malloc(from->held), scratch + sent, from->held);
    }
    return got;
}

// False if the pair has failed.
static bool forward(int fd) {
    struct side *from = &sides[fd];
    for (;;) {
        while (from->held > 0)
            if (deliver(from) < 0) return errno == EAGAIN;
        if (!from->readable || from->finished) return true;
        ssize_t got = from->bulk ? splice_in(fd, from) : copy(fd, from);
        if (got < 0) return from->readable = false, errno == EAGAIN;
        if (got == 0) from->finished = true, shutdown(from->peer, SHUT_WR);
    }
}

static int tcp_socket(void) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

int main(int argc, char **argv) {
    must(argc == 4, "usage: bare PORT BACKEND_IPV4 BACKEND_PORT");
    signal(SIGPIPE, SIG_IGN);
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_port = htons(atoi(argv[1]))};
    struct sockaddr_in backend = {
        .sin_family = AF_INET, .sin_port = htons(atoi(argv[3])), .sin_addr = {inet_addr(argv[2])}};
    int listener = tcp_socket();
    must(bind(listener, (struct sockaddr *)&own, sizeof own) == 0, "bind");
    must(listen(listener, 65535) == 0, "listen");
    poller = epoll_create1(0);
    watch(listener, -1);

    for (struct epoll_event events[256];;) {
        int count = epoll_wait(poller, events, 256, -1);
        bool accepting = false;
        for (int index = 0; index < count; index++) {
            int fd = events[index].data.fd, peer = sides[fd].peer;
            accepting |= fd == listener;
            if (fd == listener || !sides[fd].open) continue;
            sides[fd].readable |= events[index].events & EPOLLIN;
            sides[fd].hung_up |= events[index].events & EPOLLRDHUP;
            if (!forward(fd) || !forward(peer) || (sides[fd].finished && sides[peer].finished))
                drop(fd), drop(peer);
        }
        // Last, so that no event of this round meets a descriptor that was used again.
        for (int client; accepting && (client = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
            int server = tcp_socket();
            connect(server, (struct sockaddr *)&backend, sizeof backend);
            watch(client, server), watch(server, client);
        }
    }
}
