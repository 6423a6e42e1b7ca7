// blocking MODE: makes each blocking call that signal(7) lists, and prints how each ended.
//
//   main, thread   Each call has a process of its own, and is made on that thread. It gets signals that it ignores:
//                  a few before its peer lets it end, or without end if it is to time out.
//   burst          As thread, but the signals come from many children that exit at once.
//   together       Each call has a thread, and the first has the main thread. The peers wait for the end of the input.
#include "program.h"

#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <poll.h>
#include <pty.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>

enum { BIG = 1 << 20, PART = 1000, LIMIT_MS = 300, MANY = 40 };
static struct timespec limit = {0, LIMIT_MS * 1000000};

// A trial is one call, in memory that its peer shares.
static struct trial {
  int own, other, id, word, started, calling;
  pid_t pid, tid, peer;
  sem_t semaphore;
  char name[32], outcome[96];
} *trials;
typedef struct trial *T;

static char pattern[BIG];

// What a trial needs first.

static void nothing(T t) {}
// With pages of 64 KiB, a pipe would otherwise take a whole transfer at once.
static void a_pipe(T t) { int e[2]; assert(!pipe(e) && fcntl(e[1], F_SETPIPE_SZ, 64 << 10) > 0); t->own = e[1], t->other = e[0]; }
static void a_stream(T t) { int e[2]; assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, e)); t->own = e[0], t->other = e[1]; }
static void an_empty_pipe(T t) { int e[2]; assert(!pipe(e)); t->own = e[0], t->other = e[1]; }
static void a_started_stream(T t) { a_stream(t); assert(write(t->other, pattern, PART) == PART); }

static void a_terminal(T t) {
  struct termios raw = {.c_cflag = CREAD};
  cfmakeraw(&raw);
  assert(!openpty(&t->other, &t->own, NULL, &raw, NULL));
}

static void a_connection(T t) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  t->own = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(t->own, SOL_SOCKET, SO_SNDBUF, &(int){1 << 16}, sizeof(int));
  assert(!bind(listener, (void *)&address, sizeof address) && !listen(listener, 1));
  getsockname(listener, (void *)&address, &(socklen_t){sizeof address});
  assert(!connect(t->own, (void *)&address, sizeof address));
  t->other = accept(listener, NULL, NULL);
}

static void be_impatient(int fd) {
  struct timeval time = {0, LIMIT_MS * 1000};
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time);
}

static void an_impatient_stream(T t) { a_stream(t), be_impatient(t->own); }
static void an_impatient_started_stream(T t) { a_started_stream(t), be_impatient(t->own); }

static void a_full_stream(T t) {
  an_impatient_stream(t);
  while (send(t->own, pattern, BIG, MSG_DONTWAIT) > 0) {
  }
}

static int dial(T t, int fd) {
  struct sockaddr_un address = {AF_UNIX};
  strcpy(address.sun_path, t->name);
  return connect(fd, (void *)&address, sizeof address);
}

static void a_listener(T t) {
  struct sockaddr_un address = {AF_UNIX};
  strcpy(address.sun_path, t->name);
  t->other = socket(AF_UNIX, SOCK_STREAM, 0);
  assert(!bind(t->other, (void *)&address, sizeof address) && !listen(t->other, 0));
  be_impatient(t->other);
}

static void a_busy_listener(T t) {
  a_listener(t);
  assert(!dial(t, socket(AF_UNIX, SOCK_STREAM, 0)));
  be_impatient(t->own = socket(AF_UNIX, SOCK_STREAM, 0));
}

static void a_fifo(T t) { assert(!mkfifo(t->name, 0600)); }
static void an_epoll(T t) { t->own = epoll_create1(0); }
static void a_semaphore(T t) { sem_init(&t->semaphore, 1, 0); }
static void a_semaphore_set(T t) { assert((t->id = semget(IPC_PRIVATE, 1, 0600)) >= 0); }
static void a_message_queue(T t) { assert((t->id = msgget(IPC_PRIVATE, 0600)) >= 0); }

static void a_full_message_queue(T t) {
  a_message_queue(t);
  while (!msgsnd(t->id, &(struct { long type; char text[PART]; }){1}, PART, IPC_NOWAIT)) {
  }
}

static void a_posix_queue(T t) {
  char name[64];
  snprintf(name, sizeof name, "/blocking-%d-%s", getpid(), t->name);
  assert((t->own = mq_open(name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){0, 1, 1})) >= 0);
  mq_unlink(name);
}

static void a_full_posix_queue(T t) { a_posix_queue(t), mq_send(t->own, "", 1, 0); }

static void a_locked_file(T t) {
  t->own = open(t->name, O_RDWR | O_CREAT, 0600), t->other = open(t->name, O_RDWR);
  assert(!flock(t->other, LOCK_EX) && !fcntl(t->other, F_OFD_SETLK, &(struct flock){F_WRLCK}));
}

static void a_watch(T t) {
  t->other = open(t->name, O_RDWR | O_CREAT, 0600);
  assert(inotify_add_watch(t->own = inotify_init(), t->name, IN_MODIFY) >= 0);
}

// What its peer does to end the call. A peer fails if it got the wrong bytes.

static int drains(T t) {
  static char got[BIG];
  long n = 0, more;
  while (n < BIG && (more = read(t->other, got + n, BIG - n)) > 0) n += more;
  return memcmp(got, pattern, BIG) != 0;
}

static int writes(T t) { return write(t->other, pattern + PART, PART) != PART; }
static int hangs_up(T t) { return shutdown(t->other, SHUT_WR); }
static int opens(T t) { return open(t->name, O_WRONLY) < 0; }
static int exits(T t) { return 0; }
static int signals(T t) { return syscall(SYS_tgkill, t->pid, t->tid, SIGUSR2); }
static int unlocks(T t) { return flock(t->other, LOCK_UN) || fcntl(t->other, F_OFD_SETLK, &(struct flock){F_UNLCK}); }
static int posts(T t) { return sem_post(&t->semaphore); }
static int raises(T t) { return semop(t->id, &(struct sembuf){0, 1}, 1); }
static int mails(T t) { return msgsnd(t->id, &(long){1}, 0, 0); }
static int collects(T t) { return msgrcv(t->id, &(struct { long type; char text[PART]; }){0}, PART, 0, 0) < 0; }
static int queues(T t) { return mq_send(t->own, "", 1, 0); }
static int dequeues(T t) { return mq_receive(t->own, &(char){0}, 1, NULL) < 0; }

// The calls.

static struct iovec *pieces(struct iovec *vector, char *bytes, long size) {
  for (long i = 0; i < MANY; i++) vector[i] = (struct iovec){bytes + i * size / MANY, (i + 1) * size / MANY - i * size / MANY};
  return vector;
}

#define PIECES(bytes, size) pieces((struct iovec[MANY]){}, bytes, size)
#define MESSAGE(bytes, size) {.msg_iov = PIECES(bytes, size), .msg_iovlen = MANY}
// CHECKED is the result of a call that fills `got` from the pattern, or -2 if the bytes are wrong.
#define CHECKED(call) ({ char got[2 * PART]; long n = call; n > 0 && memcmp(got, pattern, n) ? -2 : n; })
#define THEN(call, tidy) ({ long n = call; int error = errno; tidy; errno = error; n; })
#define BUFFER (char[PART]){}
#define EVENT &(struct epoll_event){}

static sigset_t usr2, none;

static long send_file(T t) {
  int file = memfd_create("pattern", 0);
  assert(write(file, pattern, BIG) == BIG);
  return sendfile(t->own, file, &(off_t){0}, BIG);
}

static long get_events(void) {
  aio_context_t context = 0;
  assert(!syscall(SYS_io_setup, 1, &context));
  return syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){}, &limit);
}

// These do not sleep, but look for signals as they go.
static long busy(int fd) {
  long size = 16 * BIG;
  char *room = malloc(size);
  return fd < 0 ? getrandom(room, size, 0) : read(fd, room, size);
}

// A call without a peer times out.
#define CALLS(X) \
  X(write_pipe, a_pipe, drains, write(t->own, pattern, BIG)) \
  X(write_stream, a_stream, drains, write(t->own, pattern, BIG)) \
  X(write_terminal, a_terminal, drains, write(t->own, pattern, BIG)) \
  X(writev, a_pipe, drains, writev(t->own, PIECES(pattern, BIG), MANY)) \
  X(send, a_connection, drains, send(t->own, pattern, BIG, 0)) \
  X(sendmsg, a_stream, drains, sendmsg(t->own, &(struct msghdr)MESSAGE(pattern, BIG), 0)) \
  X(sendfile, a_connection, drains, send_file(t)) \
  X(send_timeout, a_full_stream, NULL, send(t->own, pattern, PART, 0)) \
  X(sendmmsg_timeout, a_full_stream, NULL, sendmmsg(t->own, &(struct mmsghdr){MESSAGE(pattern, PART)}, 1, 0)) \
  X(read, an_empty_pipe, writes, read(t->own, BUFFER, PART)) \
  X(readv, an_empty_pipe, writes, readv(t->own, PIECES(BUFFER, PART), MANY)) \
  X(read_inotify, a_watch, writes, read(t->own, BUFFER, PART)) \
  X(read_timeout, an_impatient_stream, NULL, read(t->own, BUFFER, PART)) \
  X(recv_all, a_started_stream, writes, CHECKED(recv(t->own, got, 2 * PART, MSG_WAITALL))) \
  X(recv_all_until_end, a_started_stream, hangs_up, CHECKED(recv(t->own, got, 2 * PART, MSG_WAITALL))) \
  X(recv_all_timeout, an_impatient_started_stream, NULL, CHECKED(recv(t->own, got, 2 * PART, MSG_WAITALL))) \
  X(recvmsg_all, a_started_stream, writes, CHECKED(recvmsg(t->own, &(struct msghdr)MESSAGE(got, 2 * PART), MSG_WAITALL))) \
  X(recvmmsg_timeout, an_impatient_stream, NULL, recvmmsg(t->own, &(struct mmsghdr){MESSAGE(BUFFER, PART)}, 1, 0, NULL)) \
  X(accept_timeout, a_listener, NULL, accept(t->other, NULL, NULL)) \
  X(connect_timeout, a_busy_listener, NULL, dial(t, t->own)) \
  X(getrandom, nothing, exits, busy(-1)) \
  X(read_urandom, nothing, exits, busy(open("/dev/urandom", O_RDONLY))) \
  X(open_fifo, a_fifo, opens, open(t->name, O_RDONLY) >= 0) \
  X(waitid, nothing, exits, waitid(P_PID, t->peer, &(siginfo_t){}, WEXITED | WNOWAIT)) \
  X(flock, a_locked_file, unlocks, flock(t->own, LOCK_EX)) \
  X(fcntl, a_locked_file, unlocks, fcntl(t->own, F_OFD_SETLKW, &(struct flock){F_WRLCK})) \
  X(mq_receive, a_posix_queue, queues, mq_receive(t->own, BUFFER, 1, NULL)) \
  X(mq_send, a_full_posix_queue, dequeues, mq_send(t->own, "", 1, 0)) \
  X(futex, nothing, NULL, syscall(SYS_futex, &t->word, FUTEX_WAIT, 0, &limit)) \
  X(sem_wait, a_semaphore, posts, sem_wait(&t->semaphore)) \
  X(pause, nothing, signals, (change_mask(SIG_UNBLOCK, SIGUSR2), pause())) \
  X(sigsuspend, nothing, signals, sigsuspend(&none)) \
  X(sigwaitinfo, nothing, signals, sigwaitinfo(&usr2, NULL)) \
  X(sigtimedwait, nothing, NULL, sigtimedwait(&usr2, NULL, &limit)) \
  X(epoll_wait, an_epoll, NULL, epoll_wait(t->own, EVENT, 1, LIMIT_MS)) \
  X(epoll_pwait, an_epoll, NULL, epoll_pwait(t->own, EVENT, 1, LIMIT_MS, &none)) \
  X(epoll_pwait2, an_epoll, NULL, epoll_pwait2(t->own, EVENT, 1, &limit, NULL)) \
  X(epoll_until_handler, an_epoll, signals, epoll_pwait(t->own, EVENT, 1, 3600000, &none)) \
  X(poll, nothing, NULL, poll(NULL, 0, LIMIT_MS)) \
  X(ppoll, nothing, NULL, ppoll(NULL, 0, &limit, NULL)) \
  X(select, nothing, NULL, select(0, NULL, NULL, NULL, &(struct timeval){0, LIMIT_MS * 1000})) \
  X(pselect, nothing, NULL, pselect(0, NULL, NULL, NULL, &limit, NULL)) \
  X(msgrcv, a_message_queue, mails, THEN(msgrcv(t->id, &(long){0}, 0, 0, 0), msgctl(t->id, IPC_RMID, NULL))) \
  X(msgsnd, a_full_message_queue, collects, \
    THEN(msgsnd(t->id, &(struct { long type; char text[PART]; }){1}, PART, 0), msgctl(t->id, IPC_RMID, NULL))) \
  X(semop, a_semaphore_set, raises, THEN(semop(t->id, &(struct sembuf){0, -1}, 1), semctl(t->id, 0, IPC_RMID))) \
  X(semtimedop, a_semaphore_set, NULL, THEN(semtimedop(t->id, &(struct sembuf){0, -1}, 1, &limit), semctl(t->id, 0, IPC_RMID))) \
  X(nanosleep, nothing, NULL, nanosleep(&limit, NULL)) \
  X(clock_nanosleep, nothing, NULL, clock_nanosleep(CLOCK_MONOTONIC, 0, &limit, NULL)) \
  X(io_getevents, nothing, NULL, get_events())

#define DEFINE(name, prepare, peer, call) static long call_##name(T t) { return call; }
#define LIST(name, prepare, peer, call) {#name, prepare, peer, call_##name},
CALLS(DEFINE)

static const struct {
  const char *name;
  void (*prepare)(T);
  int (*peer)(T);
  long (*call)(T);
} calls[] = {CALLS(LIST)};

enum { COUNT = sizeof calls / sizeof *calls };

static const char *mode;
static int is(const char *name) { return !strcmp(mode, name); }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static int get(int *flag) { return __atomic_load_n(flag, __ATOMIC_SEQ_CST); }

static void await_start(T t) {
  // pthread_create blocks every signal for a moment, and then even an untraced process is woken by one that it ignores.
  while (!get(&t->started) || !get(&t->calling)) usleep(10000);
}

static void await_sleep(T t) {
  await_start(t);
  if (calls[t - trials].peer && calls[t - trials].peer != exits) await_state(t->tid, 'S');
}

static void disturb(T t, int round) {
  if (round % 3 == 0) kill(t->pid, SIGCHLD);
  if (round % 3 == 1) kill(t->pid, SIGUSR1);
  if (round % 3 == 2) syscall(SYS_tgkill, t->pid, t->tid, SIGWINCH);
}

static int be_peer(T t) {
  int (*peer)(T) = calls[t - trials].peer;
  await_sleep(t);
  if (is("together")) await_end_of_input();
  // A call that began its time anew at each signal would never end.
  for (int round = 0; !is("together") && (peer ? round < 6 : get(&t->calling) == 1); round++) {
    if (!is("burst")) disturb(t, round);
    usleep(20000);
  }
  return peer && peer(t);
}

static void *make_call(void *trial) {
  T t = trial;
  t->tid = gettid();
  double start = now();
  __atomic_store_n(&t->calling, 1, __ATOMIC_SEQ_CST);
  long result = calls[t - trials].call(t);
  // The kernel counts a socket's time-out in ticks.
  int early = !calls[t - trials].peer && now() - start < LIMIT_MS - 20;
  snprintf(t->outcome, sizeof t->outcome, "%ld %s%s", result, result == -1 ? strerrorname_np(errno) : "", early ? " early" : "");
  __atomic_store_n(&t->calling, 2, __ATOMIC_SEQ_CST);
  // A peer that waits for the rest of a transfer would hide that it was short.
  if (calls[t - trials].peer == drains && result != BIG && t->peer > 0) kill(t->peer, SIGKILL);
  return NULL;
}

static void prepare(T t) {
  snprintf(t->name, sizeof t->name, "%s", calls[t - trials].name);
  unlink(t->name);
  calls[t - trials].prepare(t);
  t->pid = getpid();
  pid_t peer = fork();
  if (peer == 0) _exit(be_peer(t));
  t->peer = peer;
}

static void conclude(T t) {
  if (reap(t->peer)) strcat(t->outcome, ", and its peer failed");
}

static void try_alone(T t) {
  pthread_t thread;
  prepare(t);
  for (int i = 0; is("burst") && i < 6; i++)
    if (fork() == 0) await_start(t), usleep(10000), _exit(0);
  if (!is("main")) pthread_create(&thread, NULL, make_call, t);
  __atomic_store_n(&t->started, 1, __ATOMIC_SEQ_CST);
  if (is("main")) make_call(t);
  else pthread_join(thread, NULL);
  conclude(t);
}

static void handle(int signal) {}

// Further arguments choose among the calls.
static int chosen(int i, char **names) {
  for (char **name = names; *name; name++)
    if (!strcmp(*name, calls[i].name)) return 1;
  return !*names;
}

// The first call is always among the chosen.
static void try_together(char **names) {
  pthread_t threads[COUNT];
#define EACH(first) for (int i = first; i < COUNT; i++) if (chosen(i, names))
  EACH(0) trials[i].started = 1, prepare(&trials[i]);
  if (fork() == 0) {
    EACH(0) await_sleep(&trials[i]);
    say("ready"), _exit(0);
  }
  EACH(1) pthread_create(&threads[i], NULL, make_call, &trials[i]);
  make_call(&trials[0]);
  EACH(1) pthread_join(threads[i], NULL);
  EACH(0) conclude(&trials[i]);
}

int main(int argc, char **argv) {
  mode = argv[1];
  for (int i = 0; i < BIG; i++) pattern[i] = i % 251;
  trials = mmap(NULL, COUNT * sizeof *trials, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  signal(SIGUSR1, SIG_IGN), signal(SIGUSR2, handle);
  sigemptyset(&none), sigemptyset(&usr2), sigaddset(&usr2, SIGUSR2);
  change_mask(SIG_BLOCK, SIGUSR2);
  if (is("together")) try_together(argv + 2);
  for (int i = 0; i < COUNT && !is("together"); i++)
    if (chosen(i, argv + 2) && fork() == 0) try_alone(&trials[i]), _exit(0);
  while (wait(NULL) > 0) {
  }
  for (int i = 0; i < COUNT; i++)
    if (chosen(i, argv + 2)) printf("%s: %s\n", calls[i].name, trials[i].outcome);
}
