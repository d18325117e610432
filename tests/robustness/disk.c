/* Preloaded between an engine and libc, to watch its file writes, fill its disk or kill it.
 * Tests set and read these variables through ctypes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define DESCRIPTORS 1024
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

long syncs;                 /* calls of fsync and fdatasync */
char unsynced[DESCRIPTORS]; /* whether a descriptor has been written since it was synced */
long room = -1;             /* bytes by which files may still grow; negative for no limit */
long calls_to_live = -1;    /* the process is killed in place of the call after this many */

static void count_call(void) {
    if (calls_to_live >= 0 && __sync_fetch_and_sub(&calls_to_live, 1) == 0) kill(getpid(), SIGKILL);
}

/* How many of `size` bytes the disk takes at `offset`, which is negative for the end. */
static ssize_t admit(int descriptor, size_t size, off_t offset) {
    struct stat file;
    if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode)) return size;
    count_call();
    if (descriptor < DESCRIPTORS && !(fcntl(descriptor, F_GETFL) & O_DSYNC)) unsynced[descriptor] = 1;
    long growth = offset < 0 || offset > file.st_size ? (long)size : offset + (long)size - file.st_size;
    long left = room;
    if (left < 0 || growth <= 0) return size;
    room = growth < left ? left - growth : 0;
    if (growth <= left) return size;
    errno = ENOSPC;
    return size > (size_t)(growth - left) ? (ssize_t)size - (growth - left) : -1;
}

ssize_t write(int descriptor, const void *data, size_t size) {
    ssize_t taken = admit(descriptor, size, -1);
    return taken < 0 ? -1 : REAL(write)(descriptor, data, taken);
}

ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t offset) {
    ssize_t taken = admit(descriptor, size, offset);
    return taken < 0 ? -1 : REAL(pwrite64)(descriptor, data, taken, offset);
}

ssize_t pwrite(int descriptor, const void *data, size_t size, off_t offset) {
    return pwrite64(descriptor, data, size, offset);
}

ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    ssize_t total = 0;
    for (int i = 0; i < count; i++) {
        ssize_t taken = admit(descriptor, parts[i].iov_len, lseek(descriptor, 0, SEEK_CUR));
        if (taken >= 0) taken = REAL(write)(descriptor, parts[i].iov_base, taken);
        if (taken < 0) return total ? total : -1;
        total += taken;
        if ((size_t)taken < parts[i].iov_len) break;
    }
    return total;
}

static void note_sync(int descriptor) {
    count_call();
    syncs++;
    if (descriptor < DESCRIPTORS) unsynced[descriptor] = 0;
}

int fsync(int descriptor) {
    note_sync(descriptor);
    return REAL(fsync)(descriptor);
}

int fdatasync(int descriptor) {
    note_sync(descriptor);
    return REAL(fdatasync)(descriptor);
}
