// A long link for kernels without netem: two TUN devices, between which each packet takes 25 ms.
//
// Usage: delay NAME NAME

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { MTU = 1500, SLOTS = 1 << 15, DELAY_NS = 25000000 };

// The packets on their way, oldest first.
static struct packet {
    long long due;
    int to;
    ssize_t length;
    char bytes[MTU];
} ring[SLOTS];

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int open_device(const char *name) {
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    snprintf(request.ifr_name, IFNAMSIZ, "%s", name);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0) {
        perror("/dev/net/tun");
        exit(1);
    }
    return fd;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    struct pollfd ends[2] = {{open_device(argv[1]), POLLIN, 0}, {open_device(argv[2]), POLLIN, 0}};
    fputs("ready\n", stderr);
    for (size_t first = 0, next = 0;;) {
        for (int end = 0; end < 2; end++) {
            while (next - first < SLOTS) {
                struct packet *packet = &ring[next % SLOTS];
                if ((packet->length = read(ends[end].fd, packet->bytes, MTU)) <= 0) break;
                packet->to = ends[!end].fd;
                packet->due = now() + DELAY_NS;
                next++;
            }
        }
        for (long long time = now(); first < next && ring[first % SLOTS].due <= time; first++) {
            struct packet *packet = &ring[first % SLOTS];
            if (write(packet->to, packet->bytes, packet->length) < 0) perror("a packet is lost");
        }
        long long left = first < next ? ring[first % SLOTS].due - now() : DELAY_NS;
        ppoll(ends, 2, &(struct timespec){.tv_nsec = left > 0 ? left : 0}, NULL);
    }
}
