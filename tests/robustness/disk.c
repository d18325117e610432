/* Preloaded between an engine and libc, to watch its file writes, fill its disk, kill it, or record
 * all that it does to files. Tests set and read these variables through ctypes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define DESCRIPTORS 1024
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

long syncs;                 /* calls of fsync and fdatasync */
long skips_syncs;           /* whether those return at once, to save time */
char unsynced[DESCRIPTORS]; /* whether a descriptor has been written since it was synced */
long room = -1;             /* bytes by which files may still grow; negative for no limit */
long calls_to_live = -1;    /* the process is killed in place of the change after this many */
long trace = -1;            /* the descriptor that takes the events; negative for none */

/* The trace. power_cut.py reads it, and says what each kind of event carries. */

enum { MARK, CREATE, MAKE_DIRECTORY, LINK, REMOVE, RENAME, WRITE, SYNCED_WRITE, RESIZE, SYNC };

static pthread_mutex_t order = PTHREAD_MUTEX_INITIALIZER;

/* A change and its event are one step, so that the trace has the true order of all threads. */
static int begin_step(void) { return trace >= 0 && pthread_mutex_lock(&order) == 0; }

static long end_step(int is_traced, long result) {
    int error = errno;
    if (is_traced) pthread_mutex_unlock(&order);
    errno = error;
    return result;
}

static void record(long kind, long inode, long number, const void *data, long size) {
    long header[] = {kind, inode, number, size};
    struct iovec parts[] = {{header, sizeof header}, {(void *)data, size}};
    REAL(writev)(trace, parts, 2);
}

void mark(long number) {
    int is_traced = begin_step();
    record(MARK, 0, number, "", 0);
    end_step(is_traced, 0);
}

static long inode_at(int at, const char *path) {
    struct stat file;
    return fstatat(at, path, &file, AT_EMPTY_PATH) == 0 ? (long)file.st_ino : 0;
}

static long parent_of(int at, const char *path) {
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    return inode_at(at, dirname(copy));
}

static void record_name(long kind, int at, const char *path, long number) {
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    char *name = basename(copy);
    record(kind, parent_of(at, path), number, name, strlen(name));
}

static void count_call(void) {
    if (calls_to_live >= 0 && __sync_fetch_and_sub(&calls_to_live, 1) == 0) kill(getpid(), SIGKILL);
}

/* The contents of files. */

/* How many of `size` bytes the disk takes at `offset`. */
static ssize_t admit(const struct stat *file, size_t size, off_t offset) {
    long growth = offset > file->st_size ? (long)size : offset + (long)size - file->st_size;
    long left = room;
    if (left < 0 || growth <= 0) return size;
    room = growth < left ? left - growth : 0;
    if (growth <= left) return size;
    errno = ENOSPC;
    return size > (size_t)(growth - left) ? (ssize_t)size - (growth - left) : -1;
}

/* A negative offset is the descriptor's own position. */
static ssize_t write_at(int descriptor, const void *data, size_t size, off_t offset) {
    struct stat file;
    int is_file = fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode), is_traced = 0;
    int flags = is_file ? fcntl(descriptor, F_GETFL) : 0;
    off_t position = offset;
    ssize_t taken = size;
    if (is_file) {
        count_call();
        if (descriptor < DESCRIPTORS && !(flags & O_DSYNC)) unsynced[descriptor] = 1;
        if (offset < 0) position = flags & O_APPEND ? file.st_size : lseek(descriptor, 0, SEEK_CUR);
        if ((taken = admit(&file, size, position)) < 0) return -1;
        is_traced = begin_step();
    }
    taken = offset < 0 ? REAL(write)(descriptor, data, taken)
                       : REAL(pwrite64)(descriptor, data, taken, offset);
    if (is_traced && taken > 0)
        record(flags & O_DSYNC ? SYNCED_WRITE : WRITE, file.st_ino, position, data, taken);
    return end_step(is_traced, taken);
}

ssize_t write(int descriptor, const void *data, size_t size) {
    return write_at(descriptor, data, size, -1);
}

ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t offset) {
    return write_at(descriptor, data, size, offset);
}

ssize_t pwrite(int descriptor, const void *data, size_t size, off_t offset) {
    return write_at(descriptor, data, size, offset);
}

ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    ssize_t total = 0;
    for (int i = 0; i < count; i++) {
        ssize_t taken = write_at(descriptor, parts[i].iov_base, parts[i].iov_len, -1);
        if (taken < 0) return total ? total : -1;
        total += taken;
        if ((size_t)taken < parts[i].iov_len) break;
    }
    return total;
}

static int resized(int is_traced, int descriptor, int result) {
    struct stat file;
    if (is_traced && fstat(descriptor, &file) == 0) record(RESIZE, file.st_ino, file.st_size, "", 0);
    return end_step(is_traced, result);
}

int ftruncate64(int descriptor, off64_t size) {
    int is_traced = begin_step();
    return resized(is_traced, descriptor, REAL(ftruncate64)(descriptor, size));
}

int ftruncate(int descriptor, off_t size) { return ftruncate64(descriptor, size); }

int posix_fallocate64(int descriptor, off64_t offset, off64_t size) {
    int is_traced = begin_step();
    return resized(is_traced, descriptor, REAL(posix_fallocate64)(descriptor, offset, size));
}

static int sync_with(int (*real)(int), int descriptor) {
    count_call();
    syncs++;
    if (descriptor < DESCRIPTORS) unsynced[descriptor] = 0;
    int is_traced = begin_step();
    if (is_traced) record(SYNC, inode_at(descriptor, ""), 0, "", 0);
    return end_step(is_traced, skips_syncs ? 0 : real(descriptor));
}

int fsync(int descriptor) { return sync_with(REAL(fsync), descriptor); }

int fdatasync(int descriptor) { return sync_with(REAL(fdatasync), descriptor); }

/* The names of files. */

static int open_at(int at, const char *path, int flags, va_list rest) {
    int is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
    int mode = flags & O_CREAT || is_nameless ? va_arg(rest, int) : 0;
    int is_traced = begin_step();
    int is_new = is_traced && !inode_at(at, path);
    int descriptor = REAL(openat64)(at, path, flags, mode);
    if (is_traced && descriptor >= 0) {
        long inode = inode_at(descriptor, "");
        if (is_nameless) record(CREATE, 0, inode, "", 0);
        else if (is_new) record_name(CREATE, at, path, inode);
        else if (flags & O_TRUNC) record(RESIZE, inode, 0, "", 0);
    }
    return end_step(is_traced, descriptor);
}

#define OPEN(at)                                     \
    va_list rest;                                    \
    va_start(rest, flags);                           \
    int descriptor = open_at(at, path, flags, rest); \
    va_end(rest);                                    \
    return descriptor

int open(const char *path, int flags, ...) { OPEN(AT_FDCWD); }

int open64(const char *path, int flags, ...) { OPEN(AT_FDCWD); }

int openat64(int at, const char *path, int flags, ...) { OPEN(at); }

int mkdir(const char *path, mode_t mode) {
    int is_traced = begin_step(), result = REAL(mkdir)(path, mode);
    if (is_traced && !result) record_name(MAKE_DIRECTORY, AT_FDCWD, path, inode_at(AT_FDCWD, path));
    return end_step(is_traced, result);
}

int link(const char *old, const char *new) {
    int is_traced = begin_step(), result = REAL(link)(old, new);
    if (is_traced && !result) record_name(LINK, AT_FDCWD, new, inode_at(AT_FDCWD, new));
    return end_step(is_traced, result);
}

int unlinkat(int at, const char *path, int flags) {
    count_call();
    int is_traced = begin_step(), result = REAL(unlinkat)(at, path, flags);
    if (is_traced && !result) record_name(REMOVE, at, path, 0);
    return end_step(is_traced, result);
}

int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }

int rmdir(const char *path) { return unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }

int rename(const char *old, const char *new) {
    count_call();
    int is_traced = begin_step(), result = REAL(rename)(old, new);
    if (is_traced && !result) {
        record_name(RENAME, AT_FDCWD, old, 0);
        record_name(LINK, AT_FDCWD, new, inode_at(AT_FDCWD, new));
    }
    return end_step(is_traced, result);
}
