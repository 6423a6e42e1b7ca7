package evidence

import (
	"os"
	"testing"

	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

func TestWhoFeedsADescriptor(t *testing.T) {
	open := func(fd int, err error) int {
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Close(fd) })
		return fd
	}
	check := func(err error) { open(-1, err) }

	var ownPipe, foreignPipe [2]int
	check(unix.Pipe(ownPipe[:]))
	open(ownPipe[1], nil)
	check(unix.Pipe(foreignPipe[:]))
	check(unix.Close(foreignPipe[1]))

	listener := open(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
	check(unix.Bind(listener, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	check(unix.Listen(listener, 1))
	address, err := unix.Getsockname(listener)
	check(err)
	client := open(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
	check(unix.Connect(client, address))

	timerIn := func(seconds int64) int {
		timer := open(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, 0))
		check(unix.TimerfdSettime(timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(seconds * 1e9)}, nil))
		return timer
	}
	// An idle event loop: a wake-up descriptor, and a timer that is far off.
	loop := open(unix.EpollCreate1(0))
	for _, fd := range []int{open(unix.Eventfd(0, 0)), timerIn(3600)} {
		check(unix.EpollCtl(loop, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN}))
	}

	for _, c := range []struct {
		fd     int
		name   string
		feeder trace.Feeder
	}{
		{open(ownPipe[0], nil), "pipe", trace.FedBySelf},
		{open(foreignPipe[0], nil), "pipe", trace.FedByPeer},
		{listener, "listening socket", trace.FedByStranger},
		{client, "connection", trace.FedByPeer},
		{timerIn(100), "timer", trace.FedByPeer},
		{loop, "eventfd", trace.FedBySelf},
	} {
		got := newFiles(os.Getpid()).sources([]int{c.fd}, false)
		if len(got) != 1 || got[0].Name != c.name || got[0].Feeder != c.feeder {
			t.Errorf("got %+v, want a %s with the feeder %d", got, c.name, c.feeder)
		}
	}
}
